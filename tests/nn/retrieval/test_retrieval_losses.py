"""The in-batch and the sampled softmax, against their formulas in float64 and against `tf.nn`."""

import numpy as np
import pytest
import tensorflow as tf
from support.reference import DTYPES, ONE_STEP, assert_close, sample, wide

from tf_ops import nn
from tf_ops.python.nn import chunks
from tf_ops.python.runtime import copy_on_read

CLOSE = ONE_STEP[tf.float32]
# Queries, further candidates and width. A strip has 192 queries, and a tile 240 candidates.
SIZES = [(1, 0, 1), (5, 2, 3), (33, 250, 17), (401, 83, 37), (7, 16_000, 4), (192, 48, 64)]


def formula(queries, candidates, ids, probability, temperature, weights):
    """Each query's loss, and the gradients of their weighted sum by the first two and the last."""
    queries, candidates, count = wide(queries), wide(candidates), len(queries)
    products, own = queries @ candidates.T / temperature, np.eye(count, len(candidates))
    scores = products - (0 if probability is None else np.log(np.clip(probability, 1e-6, 1)))
    if ids is not None:
        scores[(ids[:count, None] == ids) & (own == 0)] = -np.inf
    scores -= scores.max(1, keepdims=True)
    log_softmax = scores - np.log(np.exp(scores).sum(1, keepdims=True))
    grads = (np.exp(log_softmax) - own) * weights[:, None] / temperature
    return -np.diag(log_softmax), grads @ candidates, grads.T @ queries, -np.sum(grads * products)


def with_gradients(loss, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        value = loss(*inputs)
    return value, *tape.gradient(value, inputs)


@pytest.mark.sampled
@pytest.mark.parametrize(("count", "further", "width"), SIZES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("reduction", [None, "sum", "mean"])
@pytest.mark.parametrize("options", ["none", "all"])
def test_in_batch_loss_equals_the_formula(
    backend, count, further, width, dtype, reduction, options, random, monkeypatch
):
    monkeypatch.setattr(chunks, "_MAX_CHUNK", 128)
    size, has_options = count + further, options == "all"
    vectors = [sample((rows, width), random, dtype) / width**0.25 for rows in (count, size)]
    ids = random.zipf(1.5, size) * (2**40 + 1) if has_options else None
    probability = 10 ** random.uniform(-8, 0.2, size) if has_options else None
    weights = random.uniform(0, 2, count) if has_options else np.ones(count)

    def loss(queries, candidates, temperature):
        given = ids, probability, temperature, weights if has_options else None
        return nn.in_batch_softmax_loss(queries, candidates, *given, reduction)

    run = backend.compile(lambda *inputs: with_gradients(loss, *inputs))
    value, *grads, by_temperature = run(*vectors, tf.constant(0.5, tf.float64))
    weights = weights / (weights.sum() if reduction == "mean" else 1)
    losses, *expected, slope = formula(*vectors, ids, probability, 0.5, weights)
    assert value.dtype == ("float64" if dtype == "float64" else "float32")
    assert_close(value, losses @ weights if reduction else losses * weights, ONE_STEP[value.dtype])
    for actual, wanted in zip(grads, expected, strict=True):
        assert_close(actual, wanted, ONE_STEP[dtype])
    terms = np.abs(expected[0] * wide(vectors[0])).sum() / 0.5  # Those of the slope cancel.
    assert abs(by_temperature - slope) <= ONE_STEP[value.dtype] * terms


def test_small_loss_and_its_gradient_keep_their_digits():
    vectors = [tf.constant([[16.0, 0], [0, 16]]), tf.eye(2)]
    value, by_queries, _ = with_gradients(nn.in_batch_softmax_loss, *vectors)
    assert_close(value, [np.log1p(np.exp(-16))] * 2, CLOSE)
    assert_close(by_queries, (1 - 2 * np.eye(2)) / (1 + np.exp(16)), CLOSE)


def test_large_scores_and_nan(backend):
    run = backend.compile(nn.in_batch_softmax_loss)
    queries, candidates = np.float32([[1e4], [-1e4], [np.nan]]), np.float32([[1], [2], [3]])
    assert_close(run(queries, candidates), [2e4, 1e4, np.nan], CLOSE)


def test_string_ids_equal_integers(random):
    vectors, ids = [sample((9, 4), random) for _ in range(2)], random.integers(0, 3, 9)
    expected = nn.in_batch_softmax_loss(*vectors, ids)
    for given in tf.strings.as_string(ids), np.int32(ids)[:, None]:
        np.testing.assert_array_equal(nn.in_batch_softmax_loss(*vectors, given), expected)


def test_batches_without_queries_negatives_or_width():
    loss, *grads = with_gradients(
        lambda *x: nn.in_batch_softmax_loss(*x, reduction="mean"), tf.ones([0, 3]), tf.ones([2, 3])
    )
    assert loss == 0 and grads[1].numpy().tolist() == [[0] * 3] * 2
    alone = with_gradients(lambda *x: nn.in_batch_softmax_loss(*x, [7, 7]), *[tf.ones([2, 3])] * 2)
    assert not any(np.any(each) for each in alone)
    assert_close(nn.in_batch_softmax_loss(tf.ones([2, 0]), tf.ones([4, 0])), np.log([4, 4]), CLOSE)


@pytest.mark.parametrize("reduction", [None, "sum", "mean"])
def test_weights_and_probabilities_get_their_gradients(reduction, random):
    queries, candidates = (sample((5, 3), random, tf.float64) for _ in range(2))

    def plain(probability, weights):
        scores = queries @ tf.transpose(candidates) - tf.math.log(probability)
        losses = weights * (tf.reduce_logsumexp(scores, 1) - tf.linalg.diag_part(scores))
        return losses / (tf.reduce_sum(weights) if reduction == "mean" else 1)

    def ours(probability, weights):
        return nn.in_batch_softmax_loss(
            queries, candidates, None, probability, 1, weights, reduction
        )

    inputs = [tf.constant(random.uniform(0.1, 0.9, 5)) for _ in range(2)]
    found, expected = (with_gradients(each, *inputs)[1:] for each in (ours, plain))
    assert_close(np.array(found), np.array(expected), ONE_STEP[tf.float64])


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_second_derivative(wrap, random):
    queries, candidates = (sample((4, 3), random, tf.float64) for _ in range(2))

    def second(loss):
        return with_gradients(lambda x: with_gradients(loss, x)[1] ** 2, queries)[1]

    def plain(x):
        scores = x @ tf.transpose(candidates)
        return tf.reduce_logsumexp(scores, 1) - tf.linalg.diag_part(scores)

    ours = wrap(lambda: second(lambda x: nn.in_batch_softmax_loss(x, candidates)))()
    assert_close(ours, second(plain), ONE_STEP[tf.float64])
    with pytest.raises(LookupError, match="in_batch_softmax_loss has a second derivative only"):
        second(lambda x: nn.in_batch_softmax_loss(x, candidates, reduction="sum"))


@pytest.mark.parametrize("has_ids", [False, True])
def test_negatives_of_all_replicas_equal_one_batch(has_ids, mirrored, random):
    vectors, counts = random.normal(size=(2, 8, 3)).astype("float32"), [5, 3]
    ids = random.integers(0, 4, 8) if has_ids else None
    probability, rows = random.uniform(0.1, 1, 8), np.split(np.arange(8), [5])

    def step(own):
        keys = tf.strings.as_string(tf.gather(ids, own)) if has_ids else None
        given = {"candidate_ids": keys, "sampling_probability": tf.gather(probability, own)}
        return with_gradients(
            lambda *x: nn.in_batch_softmax_loss(*x, **given, reduction="sum", across_replicas=True),
            *(tf.gather(each, own) for each in vectors),
        )

    shares = mirrored.experimental_distribute_values_from_function(
        lambda context: tf.constant(rows[context.replica_id_in_sync_group])
    )
    found = tf.function(lambda: mirrored.run(step, [shares]))()
    total, *grads = map(mirrored.experimental_local_results, found)
    losses, *expected, _ = formula(*vectors, ids, probability, 1, np.ones(8))
    assert_close(total, [losses[: counts[0]].sum(), losses[counts[0] :].sum()], CLOSE)
    for actual, wanted in zip(grads, expected, strict=True):
        assert_close(tf.concat(actual, 0), wanted, CLOSE)


BAD = [
    ({"candidates": np.ones([3, 5])}, "`candidates` has width 5, but `queries` has width 4"),
    ({"candidates": np.ones([2, 4])}, "has 2 rows, but must have one for each of the 3 queries"),
    ({"candidate_ids": np.arange(2)}, "`candidate_ids` has 2 values, but there are 3 candidates"),
    ({"sampling_probability": np.ones(4)}, "`sampling_probability` has 4 values, but there are 3"),
    ({"sample_weight": np.ones(2)}, "`sample_weight` has 2 values, but there are 3 queries"),
    ({"temperature": np.float64(0)}, "`temperature` must be positive and finite, but is 0"),
    ({"temperature": np.float64(-0.5)}, "`temperature` must be positive and finite, but is -0.5"),
    ({"temperature": np.float64("nan")}, "`temperature` must be positive and finite, but is nan"),
]


@pytest.mark.parametrize(("arguments", "words"), BAD)
def test_bad_input_is_named_whether_or_not_its_shape_is_known(arguments, words):
    given = {"queries": np.ones([3, 4]), "candidates": np.ones([3, 4])} | arguments
    with pytest.raises(ValueError, match=words):
        nn.in_batch_softmax_loss(**given)
    specs = {name: tf.TensorSpec([None] * x.ndim, x.dtype) for name, x in given.items()}
    traced = tf.function(lambda x: nn.in_batch_softmax_loss(**x), input_signature=[specs])
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        traced(given)
    assert words in caught.value.message.replace("] [", "")


def test_arguments_of_the_wrong_kind():
    x = np.ones([3, 4])
    for arguments, words in [
        ({"queries": np.ones(4)}, "`queries` must be a matrix"),
        ({"candidate_ids": np.ones(3)}, "`candidate_ids` must be integers or strings"),
        ({"candidate_ids": np.ones([3, 2], int)}, "`candidate_ids` must be a vector"),
        ({"temperature": np.ones(3)}, "`temperature` must be one number"),
        ({"reduction": "max"}, "`reduction` must be"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            nn.in_batch_softmax_loss(**{"queries": x, "candidates": x} | arguments)


def sampled_case(random, count, drawn, width, num_true, dtype=tf.float64, classes=300):
    tensors = [
        sample(shape, random, dtype) for shape in ((classes, width), [classes], (count, width))
    ]
    labels = random.zipf(1.3, (count, num_true)) % classes
    counts = (np.float32(random.uniform(0.01, 1, shape)) for shape in (labels.shape, drawn))
    return tensors, labels, (random.permutation(classes)[:drawn], *counts)


@pytest.mark.sampled
@pytest.mark.parametrize(("count", "drawn", "width"), [(1, 1, 1), (9, 20, 5), (201, 253, 19)])
@pytest.mark.parametrize("num_true", [1, 3])
@pytest.mark.parametrize("removes", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_sampled_loss_equals_stock_in_float64(
    backend, count, drawn, width, num_true, removes, dtype, random
):
    tensors, labels, (sampled, *counts) = sampled_case(random, count, drawn, width, num_true, dtype)

    def run(module, weights, biases, inputs):
        values = [
            sampled,
            *(tf.cast(x, "float64" if module is tf.nn else "float32") for x in counts),
        ]
        given = drawn, 300, num_true, values, removes
        value, *grads = with_gradients(
            lambda w, b, x: module.sampled_softmax_loss(w, b, tf.constant(labels), x, *given),
            weights,
            biases,
            inputs,
        )
        return value, *map(tf.convert_to_tensor, grads)

    ours = backend.compile(lambda *x: run(nn, *x))(*tensors)
    expected = run(tf.nn, *(tf.cast(x, tf.float64) for x in tensors))
    assert ours[0].dtype == dtype
    # A class's gradient is rounded for each of its uses, and their sum once more.
    tolerance = 2 * ONE_STEP[dtype] if dtype.size == 2 else ONE_STEP[dtype]
    for actual, wanted in zip(ours, expected, strict=True):
        assert_close(np.append(wide(actual), 0.1), np.append(wanted, 0.1), tolerance)


@pytest.mark.parametrize("shards", [1, 3])
def test_sampled_loss_draws_stocks_classes_and_gives_sparse_gradients(shards, random):
    (weights, biases, inputs), labels, _ = sampled_case(random, 8, 1, 4, 1, tf.float32, 100)

    def run(module):
        tf.random.set_seed(1)
        tables = [list(map(tf.Variable, np.array_split(x, shards))) for x in (weights, biases)]
        with tf.GradientTape() as tape:
            loss = module.sampled_softmax_loss(
                *tables, tf.constant(labels), inputs, 30, 100, seed=2
            )
        grads = tape.gradient(loss, [*tables[0], *tables[1]])
        assert all(isinstance(grad, tf.IndexedSlices) for grad in grads)
        assert copy_on_read.is_on(tables[0][0]) == (module is tf.nn)
        return loss, *map(tf.convert_to_tensor, grads)

    for actual, expected in zip(run(nn), run(tf.nn), strict=True):
        assert_close(actual, expected, CLOSE)
    tf.random.set_seed(None)


def test_class_that_was_drawn_twice_is_left_out_twice():
    """`tf.nn` leaves out only one of them."""
    given = tf.ones([2, 1]), tf.zeros([2]), [[0]], tf.ones([1, 1]), 2, 2, 1
    assert nn.sampled_softmax_loss(*given, ([0, 0], [[1.0]], [1.0, 1.0])) == 0


def test_bad_input_of_the_sampled_loss(random):
    (weights, biases, inputs), labels, values = sampled_case(random, 8, 5, 4, 1)
    given = {"weights": weights, "biases": biases, "labels": labels, "inputs": inputs}
    given |= {"num_sampled": 5, "num_classes": 300, "sampled_values": values}
    for arguments, words in [
        ({"inputs": inputs[:, :3]}, "`weights` has width 4, but `inputs` has width 3"),
        ({"labels": labels[:7]}, "`labels` has 7 values, but must have 1 for each of the 8"),
        ({"labels": labels + 300}, r"is outside \[0, 300\)"),
        ({"biases": weights}, "`biases` must be a vector"),
        ({"sampled_values": (*values[:2], values[2][:4])}, "`sampled_expected_count` has 4"),
    ]:
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=words):
            nn.sampled_softmax_loss(**given | arguments)


@pytest.mark.parametrize("weight", [2.0, [2.0]])
def test_one_weight_stands_for_all(weight):
    def loss(weight):
        return nn.in_batch_softmax_loss(tf.eye(3), tf.eye(3), sample_weight=weight)

    traced = tf.function(loss, input_signature=[tf.TensorSpec(None)])
    np.testing.assert_array_equal(traced(weight), 2 * loss(None))


@pytest.mark.parametrize("temperature", [-1.0, 0.0])
def test_bad_temperature_under_xla_gives_nan_and_no_gradient(temperature):
    @tf.function(jit_compile=True)
    def step(given):
        with tf.GradientTape() as tape:
            tape.watch(given)
            loss = nn.in_batch_softmax_loss(*given[:2], temperature=given[2], reduction="sum")
        return loss, tape.gradient(loss, given)

    loss, grads = step([tf.eye(3), tf.eye(3), tf.constant(temperature)])
    assert np.isnan(loss) and not any(map(np.any, grads))
