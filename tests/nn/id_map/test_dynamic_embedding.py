"""`DynamicEmbedding`: what it looks up, when it admits, and what it refuses."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.keyed import KERASES, WIDTH, as_dict, model_of, state_of, stream, train
from support.reference import ONE_STEP, assert_close

import tf_ops

either_keras = pytest.mark.parametrize("version", KERASES)
BIG, PAD = 2**40, -7
VOCABULARY = [BIG, BIG + 1, 0]
VECTORS = np.float32(np.arange(12).reshape(3, WIDTH) ** 2)


def warm(version, **options):
    layer = KERASES[version][1].DynamicEmbedding
    return layer(5, WIDTH, vocabulary=(VOCABULARY, VECTORS), padding_id=PAD, **options)


@pytest.mark.sampled
@either_keras
@pytest.mark.parametrize("combiner", [None, "sum", "mean", "sqrtn"])
@pytest.mark.parametrize("form", ["dense", "ragged", "sparse"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 4)])
def test_lookup_equals_numpy(version, combiner, form, is_weighted, shape, random):
    layer, ids = warm(version, combiner=combiner), random.choice([*VOCABULARY, PAD, 99], shape)
    weights = random.uniform(1, 2, shape).astype("float32")
    exists = np.arange(4) < (4 if form == "dense" else random.integers(0, 5, (*shape[:-1], 1)))
    exists = np.broadcast_to(exists, shape)

    def formed(values):
        if form == "sparse":
            return tf.SparseTensor(np.argwhere(exists), values[exists], shape)
        return tf.constant(values) if form == "dense" else tf.ragged.boolean_mask(values, exists)

    result = layer(formed(ids), formed(weights) if is_weighted else None)
    known = dict(zip(VOCABULARY, VECTORS, strict=True))
    vectors = np.array([known.get(i, layer.rows.numpy()[0]) for i in ids.flat]).reshape(*shape, -1)
    factors = ((weights if is_weighted else 1.0) * (exists & (ids != PAD)))[..., None]
    expected = factors * vectors
    if combiner:
        divisors = {"sum": 1, "mean": factors.sum(-2), "sqrtn": np.sqrt((factors**2).sum(-2))}
        expected = expected.sum(-2) / np.maximum(divisors[combiner], 1e-9)
    if isinstance(result, tf.RaggedTensor):
        result = result.to_tensor(shape=expected.shape)
    assert_close(result, expected, ONE_STEP[tf.float32])


@either_keras
@pytest.mark.parametrize("dtype", ["int64", "string"])
def test_padding_is_masked(version, dtype):
    stock, layers, _ = KERASES[version]
    padding, others = (0, [2**32, 2]) if dtype == "int64" else ("", ["a", "b"])
    table = layers.DynamicEmbedding(5, WIDTH, padding_id=padding, vocabulary=(others, VECTORS[:2]))
    ids = stock.Input([3], dtype=dtype)
    model = stock.Model(ids, stock.layers.GlobalAveragePooling1D()(table(ids)))
    np.testing.assert_array_equal(
        model(tf.constant([[*others, padding]], dtype)), [VECTORS[:2].mean(0)]
    )


@either_keras
def test_only_training_changes_the_map(version):
    model, table = model_of(version)
    train(model, 0, 2, validation_data=stream(50, 52))
    before = state_of(model)
    assert table.stats()["step"] == 2 and table.items().ids.max() < 50 * 2**40
    model.evaluate(stream(9, 11), verbose=0)
    model.predict(np.array([[5, 6]]), verbose=0)
    table(tf.constant([[5]]))
    with tf.GradientTape():
        table(tf.constant([[5]]), training=False)
    with tf.GradientTape(watch_accessed_variables=False):
        table(tf.constant([[5]]))
    table.trainable = False
    table(tf.constant([[5]]), training=True)
    table.trainable = True
    np.testing.assert_equal(state_of(model), before)
    with tf.GradientTape():  # As TensorFlow Recommenders calls its layers.
        table(tf.constant([[5]]))
    assert 5 in table.items().ids


@either_keras
def test_shared_vector_trains_in_the_step_that_admits(version):
    model, table = model_of(version, lambda ours: ours.SGD(0.1))
    shared, ids = table.rows.numpy()[0], np.array([[1, 2]])
    np.testing.assert_array_equal(table(ids), [shared])
    model.train_on_batch(ids, np.ones([1, 1]))
    first, trained = table.items().vectors, table.rows.numpy()[0]
    assert (trained > shared).all() and (first[0] != first[1]).all() and abs(first).max() <= 0.05
    model.train_on_batch(ids, np.ones([1, 1]))
    assert (table.items().vectors > first).all()
    np.testing.assert_array_equal(table(np.array([[3], [BIG]])), [trained, trained])


def test_first_vectors_follow_the_initializer_and_differ():
    normal = keras.initializers.RandomNormal(3, 0.5, seed=0)
    table = tf_ops.layers.DynamicEmbedding(3000, 16, embeddings_initializer=normal)
    table(np.arange(3000), training=True)
    vectors = table.items().vectors
    assert len(np.unique(vectors, axis=0)) == 3000
    # Five standard errors of the 16,384 samples.
    assert abs(vectors.mean() - 3) < 0.02 and abs(vectors.std() - 0.5) < 0.014
    listed = tf_ops.layers.DynamicEmbedding(9, 16, vocabulary=[7], embeddings_initializer=normal)
    np.testing.assert_array_equal(listed.items().vectors, vectors[7:8])


@either_keras
@pytest.mark.parametrize("run_eagerly", [False, True])
def test_one_layer_for_two_features_counts_one_step(version, run_eagerly):
    stock, layers, optimizers = KERASES[version]
    table = layers.DynamicEmbedding(4, WIDTH, min_count=2)

    class Model(stock.Model):
        def __init__(self):
            super().__init__()
            self.table = table

        def call(self, ids):
            return tf.reduce_sum(self.table(ids[:, 0]) * self.table(ids[:, 1]), 1)

    model = Model()
    model.compile(optimizers.Adam(lazy=True), "mse", run_eagerly=run_eagerly)
    model.fit(np.array([[BIG, 1], [2, BIG], [3, 3]]), np.ones(3), 1, shuffle=False, verbose=0)
    assert (table.stats()["step"], table.items().ids.tolist()) == (3, [BIG, 3])


@either_keras
def test_strings_and_batches_without_ids(version):
    model, table = model_of(version, dtype="string")
    for ids in tf.constant([["a", "b"]]), tf.zeros([1, 0], tf.string), tf.constant([["a"]]):
        assert np.isfinite(model.train_on_batch(ids, np.ones([1, 1])))
    assert table.items().ids.tolist() == list(tf.strings.to_hash_bucket_fast(["a", "b"], 2**63 - 1))


@either_keras
@pytest.mark.parametrize("form", ["ragged", "sparse"])
def test_fit_on_ragged_and_sparse_ids(version, form):
    stock, layers, optimizers = KERASES[version]
    table = layers.DynamicEmbedding(9, WIDTH, "sum")
    given = stock.Input([None], dtype="int64", **{form: True})
    model = stock.Model(given, stock.layers.Dense(1)(table(given)))
    model.compile(optimizers.Adam(0.05, lazy=True), "mse")
    ids = tf.ragged.constant([[BIG, 1], [], [2]], tf.int64)
    data = tf.data.Dataset.from_tensors(
        (ids if form == "ragged" else ids.to_sparse(), [1.0, 0, -1])
    )
    assert model.fit(data.repeat(30), epochs=2, verbose=0).history["loss"][-1] < 0.05


@either_keras
@pytest.mark.parametrize("policy", ["mixed_bfloat16", "bfloat16", "float64"])
def test_dtypes(version, policy):
    table = KERASES[version][1].DynamicEmbedding(2, 32, dtype=policy)
    table.build(None)
    optimizer = KERASES[version][2].Adagrad(0.1)
    for ids in [1], [2], [3], [3]:
        with tf.GradientTape() as tape:
            result = table(tf.constant(ids))
        before = as_dict(table.items())
        optimizer.apply_gradients([(tape.gradient(result, table.rows), table.rows)])
    assert result.dtype == policy.removeprefix("mixed_")
    # Two roundings to bfloat16 of numbers below 0.15.
    assert_close(as_dict(table.items())[3], np.array(before[3]) - 0.1 / 1.1**0.5, 2**-6)


def test_training_may_be_a_tensor_and_the_call_inside_a_loop():
    table, optimizer = tf_ops.layers.DynamicEmbedding(9, WIDTH), tf_ops.optimizers.SGD()
    table.build(None)

    @tf.function
    def step(ids, training):
        with tf.GradientTape() as tape:
            total = 0.0
            for each in ids:
                total += tf.reduce_sum(table(each, training=training))
        optimizer.apply(tape.gradient(total, [table.rows]), [table.rows])

    step(tf.constant([[1], [2]]), tf.constant(False))
    step(tf.constant([[3], [4]]), tf.constant(True))
    assert (table.items().ids.tolist(), table.stats()["step"]) == ([3, 4], 2)


def test_stateless_call_reads_the_given_map():
    table, other = warm("keras"), tf_ops.layers.DynamicEmbedding(5, WIDTH, padding_id=PAD)
    table.build(None)
    other.build(None)
    given = [
        [var.numpy() for var in x]
        for x in (table.trainable_variables, table.non_trainable_variables)
    ]
    np.testing.assert_array_equal(other.stateless_call(*given, np.array([0]))[0], VECTORS[2:])
    with pytest.raises(ValueError, match="`stateless_call` cannot train it"):
        other.stateless_call(*given, np.array([0]), training=True)


def test_keras_leaves_xla_off_on_a_gpu(monkeypatch):
    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: [gpu])
    other = keras.Sequential([keras.layers.Embedding(3, 3)])
    other.compile()
    assert other.jit_compile and not model_of("keras")[0].jit_compile


@either_keras
def test_float_ids_are_refused_and_narrow_ones_warn(version):
    with pytest.raises(TypeError, match=r'float32.*Input\(..., dtype="int64"\)'):
        model_of(version, dtype=None)
    with pytest.raises(TypeError, match="must be integers or strings"):
        warm(version)(tf.constant([1.0]))
    with pytest.warns(UserWarning, match="gets its ids as int32"):
        model_of(version, dtype="int32")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"output_dim": 0}, "`output_dim` must be"),
        ({"combiner": "max"}, "`combiner` must be"),
        ({"vocabulary": ([1, 2], VECTORS)}, r"have shape \(3, 4\), but must have \(2, 4\)"),
        ({"embeddings_initializer": keras.initializers.Constant(VECTORS)}, "pass `vocabulary="),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(ValueError, match=words):
        tf_ops.layers.DynamicEmbedding(**{"capacity": 3, "output_dim": WIDTH} | arguments).stats()


@either_keras
def test_float_data_behind_an_integer_input_is_refused_where_it_merges(version):
    model, table = model_of(version)
    model.fit(np.float64([[1, 2**24 - 1]]), np.ones(1), verbose=0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Pass the data as int64"):
        model.fit(np.float64([[10**9, 10**9 + 1]]), np.ones(1), verbose=0)
    assert table.items().ids.tolist() == [1, 2**24 - 1]
