"""The pooled lookups, against float64 NumPy and against tf.nn."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.backends import CPU
from support.processes import address
from support.reference import DTYPES, MANY_STEPS, ONE_STEP, assert_close, wide

from tf_ops import nn, optimizers, raw_ops

COMBINERS = ["sum", "mean", "sqrtn"]
CLOSE = ONE_STEP[tf.float32]


def in_form(form, values, lengths):
    ragged = tf.RaggedTensor.from_row_lengths(values, lengths)
    if form == "dense":
        return tf.reshape(values, [len(lengths), max(lengths, default=0)])
    return ragged if form == "ragged" else ragged.to_sparse()


def reference(table, ids, weights, lengths, upstream, combiner, padding_id):
    """The result, and the gradients by the table and by the weights."""
    pooled, by_table, by_weights = np.zeros_like(upstream), np.zeros_like(table), 0 * weights
    for bag, members in enumerate(np.split(np.arange(len(ids)), np.cumsum(lengths))[:-1]):
        members = members[ids[members] != padding_id]
        w, rows = weights[members], table[ids[members]]
        if len(w) == 0:
            continue
        divisor = {"sum": 1, "mean": w.sum(), "sqrtn": np.sqrt(w @ w)}[combiner]
        slope = {"sum": 0, "mean": 1, "sqrtn": w / divisor}[combiner]
        pooled[bag] = w @ rows / divisor
        np.add.at(by_table, ids[members], np.outer(w, upstream[bag]) / divisor)
        by_weights[members] = (
            rows @ upstream[bag] - slope * (pooled[bag] @ upstream[bag])
        ) / divisor
    return pooled, by_table, by_weights


def check(
    backend,
    random,
    rows,
    width,
    lengths,
    form,
    combiner,
    dtype=tf.float32,
    weighted=False,
    padding_id=None,
    shards=1,
):
    ids = random.zipf(1.3, sum(lengths)) % rows
    if padding_id is not None:
        ids[random.random(len(ids)) < 0.3] = padding_id
    table, upstream = (tf.cast(random.normal(size=(n, width)), dtype) for n in (rows, len(lengths)))
    weights = np.float32(random.uniform(0.5, 2, len(ids)) if weighted else np.ones(len(ids)))
    parts = [tf.Variable(part) for part in np.array_split(table.numpy(), shards)]

    def run(ids, weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            own = ids.with_values(weights) if form != "dense" else tf.reshape(weights, ids.shape)
            pooled = nn.embedding_bag(parts, ids, own if weighted else None, combiner, padding_id)
        return pooled, tape.gradient(pooled, [parts, weights], upstream)

    id_type = random.choice(["int32", "int64"])
    given = (
        in_form(form, ids.astype(id_type), np.int64(lengths)),
        tf.cast(weights, weights_type(dtype)),
    )
    pooled, (by_parts, by_weights) = backend.compile(run)(*given)
    expected = reference(
        wide(table), ids, wide(weights), lengths, wide(upstream), combiner, padding_id
    )
    # A popular row's gradient is a sum of thousands of terms.
    tolerance = max(ONE_STEP[dtype], MANY_STEPS.get(dtype, 0) if len(ids) > 1000 else 0)
    assert pooled.dtype == dtype
    assert_close(pooled, expected[0], tolerance)
    dense = np.zeros([rows, width])
    starts = np.cumsum([0] + [part.shape[0] for part in parts])
    for start, slices in zip(starts, by_parts, strict=False):
        assert np.all(np.diff(slices.indices) > 0)
        dense[start + slices.indices.numpy()] = wide(slices.values)
    assert_close(dense, expected[1], tolerance)
    assert sum(len(each.indices) for each in by_parts) == len(set(ids) - {padding_id})
    if weighted:  # It is a difference of dot products, so they give its scale.
        assert_close(
            np.append(by_weights, width),
            np.append(expected[2], width),
            ONE_STEP[weights_type(dtype)],
        )


def weights_type(dtype):
    return tf.float64 if dtype == tf.float64 else tf.float32


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("form", ["dense", "ragged", "sparse"])
def test_drawn_bags_equal_numpy(backend, form, dtype):
    random = np.random.default_rng([len(form), dtype.as_datatype_enum])
    for trial in range(3 if backend.xla else 24):
        count, longest = random.integers(1, 12), random.integers(1, 9)
        lengths = [longest] * count if form == "dense" else random.integers(0, longest + 1, count)
        width = random.choice([1, 3, 8, 16, 17, 32, 63, 64, 130, 247])
        options = {
            "weighted": random.random() < 0.5,
            "padding_id": [None, 0, -1, 99][random.integers(4)],
        }
        check(backend, random, 20, width, lengths, form, COMBINERS[trial % 3], dtype, **options)


@pytest.mark.sampled(weighted=lambda _: [])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("rows", "width", "lengths"),
    [
        (5, 4, []),
        (5, 4, [0, 0]),
        (5, 0, [2, 1]),
        (1, 2, [9000, 0, 3]),
        (2**21, 1, [3] * 2100),
        (500, 40, [7] * 1500),
    ],
    ids=[
        "no bags",
        "no ids",
        "no width",
        "one row",
        "long keys",
        "many tasks",
    ],
)
def test_ends_of_sizes(backend, rows, width, lengths, weighted, random):
    check(backend, random, rows, width, lengths, "ragged", "mean", weighted=weighted)


@pytest.mark.parametrize(("bags", "weighted"), [(2100, False), (1000, True)])
def test_sort_keys_just_over_32_bits(bags, weighted, random):
    check(CPU, random, 2**21, 1, [3] * bags, "ragged", "mean", weighted=weighted)


@pytest.mark.parametrize("combiner", COMBINERS)
def test_shards(backend, combiner, random):
    check(
        backend,
        random,
        20,
        5,
        [3, 0, 6, 1],
        "ragged",
        combiner,
        weighted=combiner != "mean",
        padding_id=0,
        shards=3,
    )


def test_other_ranks():
    table = tf.reshape(tf.range(24.0), [4, 2, 3])
    dense = np.array([[[0, 1], [2, 2]], [[3, 0], [1, 1]]])
    expected = table.numpy()[dense].mean(2)
    ragged = tf.ragged.constant(dense.tolist())
    sparse = tf.SparseTensor(np.argwhere(dense >= 0), dense.ravel(), dense.shape)
    for ids in (dense, sparse, ragged, tf.ragged.constant(dense.tolist(), ragged_rank=1)):
        pooled = nn.embedding_bag(table, ids)
        np.testing.assert_array_equal(
            pooled.to_tensor() if hasattr(pooled, "to_tensor") else pooled, expected
        )
    np.testing.assert_array_equal(nn.embedding_bag([1.0, 2.0, 4.0], [0, 2], combiner="sum"), 5)


def test_max_norm_holds_for_a_whole_row_of_any_rank():
    table, ids = tf.constant([[[3.0], [4.0]]]), tf.ragged.constant([[0]])
    assert_close(nn.embedding_lookup_sparse(table, ids, None, max_norm=1), [[[0.6], [0.8]]], CLOSE)


def test_padding_hides_nan_and_zero_divisors_give_zeros(backend):
    table = tf.Variable([[np.nan], [2.0]])
    ids, weights = (
        tf.constant([[0, 1], [1, 1], [1, 1]]),
        tf.constant([[np.nan, 3], [1, -1], [0, 0]]),
    )

    def run(ids, weights):
        return [nn.embedding_bag(table, ids, weights, combiner, 0) for combiner in COMBINERS]

    assert np.ravel(backend.compile(run)(ids, weights)).tolist() == [6, 0, 0, 2, 0, 0, 2, 0, 0]


def test_16_bit_tables_sum_in_float32(backend):
    table = tf.ones([1, 3], tf.bfloat16)
    pooled = backend.compile(nn.embedding_bag)(table, tf.zeros([1, 1024], tf.int32), combiner="sum")
    assert wide(pooled).tolist() == [[1024] * 3]  # A bfloat16 sum stops at 256.


@pytest.mark.parametrize("form", ["ragged", "sparse"])
@pytest.mark.parametrize("safe", [False, True])
def test_twins_equal_stock(form, safe, random):
    name = "safe_embedding_lookup_sparse" if safe else "embedding_lookup_sparse"
    for trial in range(24):
        lengths = np.append(random.integers(0, 4, 5), [2, 0])
        ids = in_form(form, random.integers(-2 * safe, 10, sum(lengths)), lengths)
        weights = tf.Variable(np.float32(random.uniform(-0.5 if safe else 0.5, 2, sum(lengths))))
        table = np.float32(random.normal(size=(10, 3)))
        parts = [tf.Variable(part) for part in np.array_split(table, random.choice([1, 3]))]
        options = {
            "combiner": [*COMBINERS, None][trial % 4],
            "max_norm": random.choice([None, 1.5]),
        }
        options |= {"default_id": random.choice([None, 0, 7])} if safe else {}
        weighted, results = random.random() < 0.6, []
        for module in (nn, tf.nn):
            with tf.GradientTape() as tape:
                own = ids.with_values(weights + 0) if weighted else None
                pooled = getattr(module, name)(parts, ids, own, **options)
                loss = tf.reduce_sum(tf.sin(pooled))
            grads = tape.gradient(loss, [*parts, weights], unconnected_gradients="zero")
            results.append(
                [
                    pooled,
                    tf.concat(list(map(tf.convert_to_tensor, grads[:-1])), 0),
                    np.append(tf.convert_to_tensor(grads[-1]), 1),
                ]
            )
        for ours, stock in zip(*results, strict=True):
            assert_close(ours, stock, CLOSE, str(options))


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "name", ["embedding_bag", "embedding_lookup_sparse", "safe_embedding_lookup_sparse"]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_entries_may_come_in_any_order(backend, name, weighted, random):
    table = tf.Variable(np.float32(random.normal(size=(10, 3))))
    ids = in_form("sparse", random.integers(0, 10, 9), [3, 0, 4, 2])
    weights = np.float32(random.uniform(0.5, 2, 9))

    @backend.compile
    def run(indices, values, weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            ids = tf.SparseTensor(indices, values, [4, 4])
            pooled = getattr(nn, name)(table, ids, ids.with_values(weights) if weighted else None)
            loss = tf.reduce_sum(tf.sin(pooled)) + tf.reduce_sum(weights)
        by_table, by_weights = tape.gradient(loss, [table, weights])
        return pooled, tf.convert_to_tensor(by_table), by_weights

    def in_order(order):
        *others, by_weights = run(
            *(tf.gather(x, order) for x in (ids.indices, ids.values, weights))
        )
        return *others, by_weights.numpy()[np.argsort(order)]

    for ours, expected in zip(in_order(random.permutation(9)), in_order(np.arange(9)), strict=True):
        assert_close(ours, expected, CLOSE)


@pytest.mark.parametrize("as_table", [lambda var: var, lambda var: var + 0], ids=["var", "tensor"])
@pytest.mark.parametrize("other", [lambda table: 0.0, lambda table: tf.gather(table, 2)[0]])
def test_gradient_through_one_branch_of_a_cond(as_table, other):
    var = tf.Variable(tf.ones([3, 1]))

    @tf.function
    def gradient(flag):
        with tf.GradientTape() as tape:
            table = as_table(var)
            loss = tf.cond(flag, lambda: nn.embedding_bag(table, [0, 1])[0], lambda: other(table))
        return tf.convert_to_tensor(tape.gradient(loss, var))

    assert gradient(tf.constant(True)).numpy().ravel().tolist() == [0.5, 0.5, 0]
    assert gradient(tf.constant(False)).numpy().ravel().tolist() == [0, 0, other(var)]


@pytest.mark.parametrize("module", [keras, tf_keras])
def test_result_has_the_dtype_of_a_mixed_policy(module):
    class Both(module.layers.Layer):
        def build(self, shape):
            self.table = self.add_weight(name="table", shape=[3, 1], initializer="ones")

        def call(self, ids):
            return nn.embedding_bag(self.table, ids) + tf.gather(self.table, ids[:, 0])

    layer = Both(dtype=module.mixed_precision.Policy("mixed_float16"))
    with tf.GradientTape() as tape:
        result = layer(tf.constant([[0, 1]]))
    grad = tf.convert_to_tensor(tape.gradient(result, layer.table))
    assert (grad.dtype, grad.numpy().ravel().tolist()) == (tf.float32, [1.5, 0.5, 0])
    assert (result.dtype, result.numpy().tolist()) == (tf.float16, [[2]])


@pytest.mark.parametrize("shape", [(2, 1), (2,), (1, 2, 2), ()])
def test_weights_of_unknown_shape_do_not_broadcast(shape):
    @tf.function(input_signature=[tf.TensorSpec(None)])
    def run(weights):
        return nn.embedding_bag(tf.ones([4, 2]), [[0, 1], [2, 3]], weights, padding_id=0)

    with pytest.raises(tf.errors.InvalidArgumentError, match="weights do not fit the ids"):
        run(tf.ones(shape))


def test_second_derivatives(random):
    table, weights = (
        tf.Variable(random.normal(size=(6, 3))),
        tf.Variable(random.uniform(1, 2, (4, 3))),
    )
    ids = random.integers(0, 6, (4, 3))

    def by_stock(table, ids, weights):
        return tf.reduce_sum(tf.gather(table, ids) * weights[..., None], 1) / tf.reduce_sum(
            weights, 1, True
        )

    results = []
    for pool in (nn.embedding_bag, by_stock):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                loss = tf.reduce_sum(tf.sin(pool(table, ids, weights + 0)))
            size = sum(
                tf.reduce_sum(tf.convert_to_tensor(g) ** 2)
                for g in inner.gradient(loss, [table, weights])
            )
        results.append(map(tf.convert_to_tensor, outer.gradient(size, [table, weights])))
    for ours, stock in zip(*results, strict=True):
        assert_close(ours, stock, ONE_STEP[tf.float64])


@pytest.mark.parametrize("copy_on_read", [False, True])
def test_table_is_never_copied_and_keeps_its_mode(copy_on_read):
    table, optimizer = tf.Variable(tf.ones([1000, 8]) + 0), optimizers.Adagrad()
    if copy_on_read:
        tf.gather(table, [0])

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(nn.embedding_bag(table, [[1, 2]]))
        optimizer.apply(tape.gradient(loss, [table]), [table])

    step()
    types = {
        op.type
        for op in step.get_concrete_function().graph.get_operations()
        if any(t.shape == table.shape for t in op.outputs)
    }
    assert types == set()
    first, second = table.read_value(), table.read_value()
    assert (address(first) != address(second)) == copy_on_read
    del first, second
    before = address(table)
    step()
    assert copy_on_read or address(table) == before


RAGGED = tf.ragged.constant([[1, 2], [3]])


@pytest.mark.parametrize(
    ("ids", "weights", "message"),
    [
        ([[0, 1], [4, 2]], None, r"ids\[1, 0\] = 4 is outside \[0, 4\)"),
        (tf.ragged.constant([[1], [2, -1]]), None, r"ids\[2\] = -1 is outside"),
        (
            tf.RaggedTensor.from_row_splits([1, 2], [0, 2, 1, 2], validate=False),
            None,
            r"splits\[2\] = 1 is less than the 2",
        ),
        (
            tf.RaggedTensor.from_row_splits([1, 2], [0, 5], validate=False),
            None,
            r"splits\[1\] = 5 is the last, but there are 2",
        ),
        ([[0, 1]], [[1.0]], r"weights has shape \(1, 1\), but must have shape \(1, 2\)"),
        (RAGGED, tf.ragged.constant([[1.0], [1.0, 1.0]]), r"row splits differ.*\[1\].*\[1\]"),
    ],
)
def test_bad_input_is_named(ids, weights, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        nn.embedding_bag(tf.Variable(tf.ones([4, 2])), ids, weights)


def test_other_refusals():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"outside the table.*\[0 1\].*\[4\]"):
        nn.embedding_bag([tf.ones([2, 2]), tf.ones([2, 2])], [[0, 4]])
    with pytest.raises(ValueError, match="`combiner` must be"):
        nn.embedding_bag(tf.ones([4, 2]), RAGGED, combiner="max")
    with pytest.raises(TypeError, match="weights are a list, but the ids a RaggedTensor"):
        nn.embedding_bag(tf.ones([4, 2]), RAGGED, [1.0, 1.0, 1.0])


def test_id_out_of_range_is_skipped_where_nothing_can_raise(backend):
    if backend.name == "cpu":
        pytest.skip("the CPU raises")
    table = tf.Variable([[1.0], [3.0]])

    def run(ids):
        with tf.GradientTape() as tape:
            pooled = nn.embedding_bag(table, ids)
        return pooled, tape.gradient(pooled, table).indices

    pooled, rows = backend.compile(run)(tf.constant([[1, 2], [-1, 9]]))
    assert (pooled.numpy().tolist(), rows.numpy().tolist()) == ([[3], [0]], [1])


def test_number_of_bags_may_depend_on_the_data_under_xla():
    table = tf.Variable([[1.0], [3.0], [5.0]])

    def run(ids):
        with tf.GradientTape() as tape:
            pooled = nn.embedding_bag(table, tf.boolean_mask(ids, ids[:, 0] > 0))
        return pooled, tf.convert_to_tensor(tape.gradient(pooled, table))

    ids = tf.constant([[0, 0], [1, 2], [0, 1], [2, 2]])
    for ours, expected in zip(tf.function(run, jit_compile=True)(ids), run(ids), strict=True):
        np.testing.assert_array_equal(ours, expected)


@pytest.mark.filterwarnings("ignore:.*through XLA")
@pytest.mark.parametrize("form", ["dense", "ragged"])
def test_fallback_gives_the_same_and_each_id_once(form, request):
    table, ids = tf.Variable(tf.random.normal([9, 2])), in_form(form, [3, 0, 3, 5], [2, 2])

    def run():
        with tf.GradientTape() as tape:
            pooled = nn.embedding_bag(table, ids, combiner="sqrtn", padding_id=0)
        grad = tape.gradient(pooled, table)
        return pooled, tf.convert_to_tensor(grad), np.sort(grad.indices)

    expected = run()
    request.getfixturevalue("fallback")
    for ours, wanted in zip(run(), expected, strict=True):
        assert_close(ours, wanted, CLOSE)


@pytest.mark.parametrize("use_resource", [False, True])
def test_session_with_a_partitioned_variable(use_resource):
    v1, ids = tf.compat.v1, [[0, 4], [3, 3]]
    with tf.Graph().as_default(), v1.Session() as session:
        table = v1.get_variable(
            "t", [5, 2], partitioner=v1.fixed_size_partitioner(2), use_resource=use_resource
        )
        pooled = nn.embedding_bag(table, ids, combiner="sum")
        step = v1.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_sum(pooled))
        session.run(v1.global_variables_initializer())
        before = session.run(pooled)
        session.run(step)
        assert_close(session.run(pooled), before - [[2], [4]], CLOSE)


def test_keras_2_model_trains_and_saves_without_our_ops(tmp_path):
    class Pool(tf_keras.layers.Layer):
        def build(self, shape):
            self.table = self.add_weight("table", [5, 1], initializer="zeros")

        def call(self, ids):
            return nn.safe_embedding_lookup_sparse(self.table, ids)

    ids = tf_keras.Input([None], dtype="int64", ragged=True)
    fixed = nn.embedding_bag(tf.ones([5, 1]), ids)
    model = tf_keras.Model(ids, Pool()(ids) + fixed)
    model.compile(tf_keras.optimizers.SGD(0.5), "mse")
    data = tf.ragged.constant([[0], [1, 2]], tf.int64)
    assert model.fit(data, np.array([3.0, 0.0]), epochs=30, verbose=0).history["loss"][-1] < 1e-3
    tf.saved_model.save(model, str(tmp_path))
    assert b"TfOps>" not in (tmp_path / "saved_model.pb").read_bytes()


def test_raw_op_counts_from_the_end_only_if_asked():
    arguments = {
        "table": [[1.0], [2.0]],
        "ids": [-1],
        "splits": tf.zeros([0], tf.int32),
        "weights": tf.zeros([0]),
    }
    assert raw_ops.EmbeddingBag(**arguments, from_end=True) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="= -1 is outside"):
        raw_ops.EmbeddingBag(**arguments)


T = [[1.0], [2.0], [4.0]]


@pytest.mark.parametrize("shards", [1, 2])
def test_weights_gradient_uses_the_rows_that_the_lookup_saw(backend, shards):
    parts = [tf.Variable(part) for part in np.array_split(np.float32(T), shards)]
    optimizer = optimizers.SGD(1.0)
    optimizer.build(parts)

    def run(weights):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(weights)
            pooled = nn.embedding_bag(parts, [[0, 2]], weights, "sum")
        optimizer.apply(tape.gradient(pooled, parts), parts)
        return tape.gradient(pooled, weights)

    assert backend.compile(run)(tf.ones([1, 2])).numpy().tolist() == [[1, 4]]
    assert np.concatenate(parts).tolist() == [[0], [2], [3]]


def test_weights_gradient_from_outside_a_function_uses_the_rows_that_it_saw():
    table, weights = tf.Variable(T), tf.Variable([[1.0, 1.0]])
    with tf.GradientTape() as tape:
        pooled = tf.function(lambda: nn.embedding_bag(table, [[0, 2]], weights, "sum"))()
    table.assign_add(tf.ones([3, 1]))
    assert tape.gradient(pooled, weights).numpy().tolist() == [[1, 4]]


@pytest.mark.parametrize(
    "pool",
    [
        nn.embedding_bag,
        lambda table, ids: nn.embedding_lookup_sparse(table, ids, None),
        lambda table, ids: nn.safe_embedding_lookup_sparse(table, ids, default_id=0),
    ],
)
def test_ragged_ids_of_unknown_rank(pool):
    spec = tf.RaggedTensorSpec(None, tf.int32, ragged_rank=1)
    run = tf.function(lambda ids: pool(T, ids), input_signature=[spec])
    assert run(tf.ragged.constant([[0, 1], [2]])).numpy().tolist() == [[1.5], [4]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="must_have_two_axes"):
        run(tf.ragged.constant([[[0, 1]], [[2, 2]]], ragged_rank=1))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shards", [1, 2])
def test_id_out_of_range_is_no_part_of_the_divisor(backend, shards, weighted):
    if backend.name == "cpu":
        pytest.skip("the CPU raises")
    parts = [tf.Variable(part) for part in np.array_split(np.float32(T), shards)]
    run = backend.compile(lambda ids, weights: nn.embedding_bag(parts, ids, weights))
    assert run(tf.constant([[1, 2, 7]]), tf.ones([1, 3]) if weighted else None) == 3


def test_weights_that_cancel_give_zeros_whatever_the_rows_hold(backend):
    pool = backend.compile(nn.embedding_bag)
    assert pool(tf.constant([[np.inf], [1]]), tf.constant([[0, 1]]), tf.constant([[1.0, -1]])) == 0


def test_mean_over_a_million_weights():
    ids = tf.RaggedTensor.from_row_splits(tf.zeros([10**6], tf.int32), [0, 10**6])
    assert_close(nn.embedding_bag(T, ids, ids.with_values(tf.fill([10**6], 0.1))), [[1]], CLOSE)


def test_max_norm_on_a_table_of_unknown_rank():
    @tf.function(input_signature=[tf.TensorSpec(None)])
    def run(table):
        return nn.embedding_lookup_sparse(table, tf.ragged.constant([[0]]), None, max_norm=1)

    assert_close(run([[3.0, 4.0]]), [[0.6, 0.8]], CLOSE)


def test_table_of_integers_is_summed_exactly():
    table, ids = tf.Variable([[2**60], [1]], dtype=tf.int64), tf.ragged.constant([[0, 1, 1]])
    with pytest.warns(UserWarning, match="table of integers"):
        assert nn.embedding_lookup_sparse(table, ids, None, "sum") == 2**60 + 2
    with pytest.raises(TypeError, match='int64 takes only "sum"'):
        nn.embedding_bag(table, ids)


def test_what_stock_refuses_is_refused():
    with pytest.raises(TypeError, match=r"one dtype, but have \['float16', 'float32'\]"):
        nn.embedding_bag([tf.ones([1, 1]), tf.ones([1, 1], tf.float16)], [[0]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="`default_id`, which is outside"):
        nn.safe_embedding_lookup_sparse(T, tf.ragged.constant([[0], []]), default_id=-1)


@pytest.mark.parametrize("spec", [tf.RaggedTensorSpec, tf.SparseTensorSpec])
def test_ids_reach_the_lookup_through_one_op_at_most(spec):
    table = tf.Variable(tf.ones([4, 2]))
    pool = tf.function(lambda ids: nn.embedding_bag(table, ids), autograph=False)
    nodes = pool.get_concrete_function(spec([None, None], tf.int64)).graph.get_operations()
    computing = [op.type for op in nodes if op.type not in ("Placeholder", "Const", "Identity")]
    assert computing == ["PartitionedCall"] * (1 + (spec is tf.SparseTensorSpec))


@pytest.mark.parametrize(
    ("index", "shape", "message"),
    [
        ([0, 3, 0], [2, 3, 1], r"indices\[0, 1\] = 3 is outside dense_shape = \[2 3 1\]"),
        ([-1, 0, 0], [2, 3, 1], r"indices\[0, 0\] = -1 is outside"),
        ([0, 0, 0], [2**40, 2**40, 1], "is negative or too large"),
    ],
)
def test_sparse_entry_outside_its_shape_is_named(index, shape, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        raw_ops.SparseToBags(indices=[index], values=[1], dense_shape=shape)


def test_export_with_sparse_ids_runs_inside_a_compiled_function(tmp_path):
    module = tf.Module()
    module.table = tf.Variable([[1.0], [2.0], [4.0]])
    module.pool = tf.function(
        lambda ids: nn.embedding_bag(module.table, ids, combiner="sum"),
        [tf.SparseTensorSpec([None, None], tf.int64)],
    )
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)

    def pool(values):
        return loaded.pool(tf.SparseTensor([[0, 0], [0, 1], [2, 0]], values, [3, 2]))

    compiled = tf.function(pool, jit_compile=True)
    result = tf.function(lambda values: compiled(values) + 0)(tf.constant([0, 2, 1], tf.int64))
    np.testing.assert_array_equal(result, [[5], [0], [2]])


def test_sparse_entry_outside_its_shape_is_skipped_under_xla():
    @tf.function(jit_compile=True)
    def pool(indices):
        ids = tf.SparseTensor(indices, tf.constant([0, 1, 2]), [2, 2, 1])
        return nn.embedding_bag(tf.constant([1.0, 2.0, 4.0]), ids, combiner="sum")

    pooled = pool(tf.constant([[0, 2, 0], [1, 1, 0], [-1, 0, 0]], tf.int64))
    np.testing.assert_array_equal(pooled, [[0, 0], [0, 2]])


def test_sparse_ids_of_three_axes_convert_to_litert():
    @tf.function(input_signature=[tf.TensorSpec([3], tf.int64)])
    def pool(shape):
        ids = tf.SparseTensor([[1, 0, 0], [0, 1, 0]], [2, 1], shape)
        return nn.embedding_bag(tf.constant([[1.0], [2.0], [4.0]]), ids, combiner="sum")

    model = tf.lite.TFLiteConverter.from_concrete_functions([pool.get_concrete_function()], pool)
    lite = tf.lite.Interpreter(model_content=model.convert())
    lite.allocate_tensors()
    lite.set_tensor(lite.get_input_details()[0]["index"], np.int64([2, 2, 1]))
    lite.invoke()
    pooled = lite.get_tensor(lite.get_output_details()[0]["index"])
    np.testing.assert_array_equal(pooled[..., 0], [[0, 2], [4, 0]])
