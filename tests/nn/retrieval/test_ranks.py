"""`label_rank` and `FactorizedTopK`, against a sort in NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.reference import DTYPES, ONE_STEP, assert_close

import tf_ops
from tf_ops import nn

METRICS = {"keras": tf_ops.metrics.FactorizedTopK, "tf_keras": tf_ops.keras2.metrics.FactorizedTopK}


def small_integers(shape, random):
    """Their products are exact in any dtype, and often tie."""
    return random.integers(-3, 4, shape).astype("float32")


def ranks_of(scores, labels, seen):
    own = scores[np.arange(len(labels)), labels]
    others = [set(np.flatnonzero(row >= x)) for row, x in zip(scores, own, strict=True)]
    return np.array(
        [len(x - {label, *s}) for x, label, s in zip(others, labels, seen, strict=True)]
    )


@pytest.mark.sampled
@pytest.mark.parametrize(("count", "classes", "width"), [(1, 1, 1), (6, 9, 3), (530, 487, 21)])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("exclude", [None, "padded", "ragged"])
def test_label_rank_equals_numpy(
    backend, count, classes, width, dtype, transposed, exclude, random
):
    features, rows, bias = (
        small_integers(x, random) for x in ((count, width), (classes, width), classes)
    )
    labels = random.integers(0, classes, count)
    seen = [random.integers(0, classes, random.integers(0, 30) if exclude else 0) for _ in labels]
    lists = tf.RaggedTensor.from_row_lengths(np.concatenate(seen), list(map(len, seen)))
    lists = {None: None, "padded": lists.to_tensor(-1), "ragged": lists}[exclude]
    if backend.xla and exclude == "ragged":  # XLA has no ragged tensors.
        lists = lists.to_tensor(-1)

    def run(*tensors):
        return nn.label_rank(
            *tensors[:2], labels, tensors[2], transpose_kernel=transposed, exclude=lists
        )

    given = (tf.cast(x, dtype) for x in (features, rows if transposed else rows.T, bias))
    expected = ranks_of(features @ rows.T + bias, labels, seen)
    np.testing.assert_array_equal(backend.compile(run)(*given), expected)


def test_collapsed_model_and_nan_rank_last(backend, random):
    """Equal vectors must tie although their products are rounded."""
    features = np.float32(random.normal(size=(2, 40, 50)))
    kernel, labels = (
        np.float32(random.normal(size=(50, 1))).repeat(300, 1),
        random.integers(0, 300, (2, 40)),
    )
    run = backend.compile(nn.label_rank)
    assert (run(features, kernel, labels).numpy() == np.full((2, 40), 299)).all()
    kernel = np.float32([[np.nan, 1, -np.inf, 2]])
    assert run(np.ones([4, 1], "float32"), kernel, np.arange(4)).numpy().tolist() == [3, 1, 3, 0]


def test_label_rank_of_several_axes_and_bad_input():
    features, kernel = tf.ones([2, 2, 3]), tf.zeros([3, 5])
    for seen in (
        [[[0, 1], [4, -1]], [[2, 2], [-1, -1]]],
        tf.ragged.constant([[[0, 1], [4]], [[2], []]]),
    ):
        found = nn.label_rank(features, kernel, [[0, 0], [0, 0]], exclude=seen)
        assert found.numpy().tolist() == [[3, 3], [3, 4]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"label_rank: this label is outside"):
        nn.label_rank(features[0], kernel, [0, 5])
    with pytest.raises(ValueError, match="a list for each of the 2 examples"):
        nn.label_rank(features[0], kernel, [0, 0], exclude=[[1]])


def expected_results(ranks, weights, ks):
    values = {f"recall_at_{k}": ranks < k for k in ks}
    values |= {f"ndcg_at_{k}": (ranks < k) / np.log2(ranks + 2) for k in ks} | {
        "mrr": 1 / (ranks + 1)
    }
    return {name: np.average(each, weights=weights) for name, each in values.items()}


def assert_results(metric, expected):
    found = metric.result()
    assert list(found) == list(expected)
    assert_close(list(found.values()), list(expected.values()), ONE_STEP[tf.float32])


@pytest.mark.sampled
@pytest.mark.parametrize("version", METRICS)
@pytest.mark.parametrize("source", ["tensor", "dataset", "function"])
@pytest.mark.parametrize("names", ["positions", "integers", "strings"])
@pytest.mark.parametrize("by", ["id", "vector"])
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_top_k_equals_numpy(version, source, names, by, wrap, random):
    queries, vectors = small_integers((40, 9), random), small_integers((260, 9), random)
    labels, weights = random.integers(0, 260, 40), random.uniform(0, 2, 40)
    queries += vectors[labels]
    seen = [
        np.setdiff1d(random.integers(0, 260, random.integers(0, 99)), label) for label in labels
    ]
    ids = np.arange(260) if names == "positions" else random.permutation(260) * -(2**40)
    ids = tf.strings.as_string(ids) if names == "strings" else tf.constant(ids)
    given = vectors if names == "positions" else (ids, vectors)
    dataset = tf.data.Dataset.from_tensor_slices(given).batch(100)
    metric = METRICS[version](
        {"tensor": given, "dataset": dataset, "function": lambda: given}[source], [1, 7]
    )
    exclude = tf.gather(
        ids, tf.RaggedTensor.from_row_lengths(np.concatenate(seen), list(map(len, seen)))
    )

    @wrap
    def update(rows):
        true_ids = tf.gather(ids, tf.gather(labels, rows)) if by == "id" else None
        parts = (tf.gather(x, rows) for x in (queries, vectors[labels], weights, exclude))
        metric.update_state(next(parts), next(parts), true_ids, *parts)

    for rows in np.arange(40).reshape(2, -1):
        update(tf.constant(rows))
    expected = expected_results(ranks_of(queries @ vectors.T, labels, seen), weights, [1, 7])
    assert 0 < expected["recall_at_1"] < expected["recall_at_7"] < 1
    assert_results(metric, expected)
    metric.reset_state()
    assert_results(metric, dict.fromkeys(expected, 0))


@pytest.mark.parametrize("version", METRICS)
def test_candidates_are_read_anew_and_never_reset(version):
    table = (
        keras.Variable(np.eye(3, dtype="float32")) if version == "keras" else tf.Variable(tf.eye(3))
    )
    metric = METRICS[version](table, [1], name="items")
    update = tf.function(lambda: metric.update_state(tf.eye(1, 3), true_candidate_ids=[0]))
    update()
    metric.reset_state()
    update()
    table.assign(-table)
    update()
    assert metric.result()["items_recall_at_1"] == 0.5


def test_true_vector_that_is_rounded_otherwise_absent_or_collapsed(random):
    def results(candidates, *arguments):
        metric = tf_ops.metrics.FactorizedTopK(candidates, [1])
        metric.update_state(*arguments)
        return [float(metric.result()[name]) for name in ("recall_at_1", "mrr")]

    vectors = tf.math.l2_normalize(np.float32(random.normal(size=(50, 16))), 1)
    assert results(vectors, vectors, np.nextafter(vectors, 0)) == [1, 1]
    assert results(vectors, vectors[:1], vectors[:1] * 0.99) == [0, 0.5]  # The catalogue lacks it.
    assert results(([5, 6], vectors[:2]), vectors[:2], None, [5, 7]) == [0.5, 0.5]
    same = tf.repeat(vectors[:1], 4, 0)
    for true in (same, None), (None, [0, 1, 2, 3]):
        assert results(same, same, *true) == [0, 0.25]
        assert results(same, same * np.nan, *true) == [0, 0.25]


def test_bad_input_of_the_metric():
    make, x = tf_ops.metrics.FactorizedTopK, tf.ones([2, 3])
    rows = tf.data.Dataset.from_tensor_slices(x)
    for call, words in [
        (lambda: make(x, [0]), "`ks` must list"),
        (lambda: make().update_state(x, x), "has no candidates"),
        (lambda: make(x).update_state(x), "Pass `true_candidate_embeddings` or"),
        (lambda: make(x).update_state(x[:, :2], x), "`candidates` has width 3, but"),
        (lambda: make(x).update_state(x, x[:1]), "has 1 rows, but there are 2 queries"),
        (lambda: make(x).update_state(x, x, [0]), "`true_candidate_ids` has 1 values"),
        (lambda: make(x).update_state(x, x, ["a", "b"]), "has dtype string, but the candidates'"),
        (lambda: make(([1], x)).update_state(x, x), "has 1 values, but there are 2 vectors"),
        (lambda: make(rows).update_state(x, x), "must give batches of embeddings"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            call()


def test_label_out_of_range_ranks_last_under_xla():
    rank = tf.function(lambda y: nn.label_rank(tf.eye(3), tf.eye(3), y), jit_compile=True)
    np.testing.assert_array_equal(rank(tf.constant([-1, 1, 99])), [3, 0, 3])


@pytest.mark.parametrize(("dtype", "unit"), [("float16", 2**-11), ("bfloat16", 2**-8)])
def test_true_vector_of_16_bits_that_is_rounded_otherwise(dtype, unit):
    """The catalogue's copy is one unit higher, and a wrong candidate is one lower."""
    true = tf.constant([[0.5]], dtype)
    metric = tf_ops.metrics.FactorizedTopK([[0.5 + unit], [0.5 - unit / 2], [0.6]])
    assert metric.update_state(true, true).numpy().tolist() == [1]


def test_lists_as_candidates_and_exclusions():
    seen, scores = [[3], [], [2, 3]], tf.range(4.0)[:, None]
    ranks = nn.label_rank(tf.ones([3, 1]), scores, [0, 0, 0], transpose_kernel=True, exclude=seen)
    metric = tf_ops.metrics.FactorizedTopK([np.arange(4), scores])
    by_metric = metric.update_state(tf.ones([3, 1]), true_candidate_ids=[0, 0, 0], exclude=seen)
    assert ranks.numpy().tolist() == by_metric.numpy().tolist() == [2, 3, 1]


def test_ids_that_are_not_used_may_be_floats():
    metric = tf_ops.metrics.FactorizedTopK((tf.range(3.0), tf.eye(3)))
    assert metric.update_state(tf.eye(3), tf.eye(3)).numpy().tolist() == [0, 0, 0]


def test_no_candidates_and_no_list_of_ks():
    for none in tf.zeros([0, 3]), tf.data.Dataset.from_tensors(tf.eye(3)).take(0):
        with pytest.raises(ValueError, match=r"`candidates` (has 0 rows|is empty)"):
            tf_ops.metrics.FactorizedTopK(none).update_state(tf.eye(3), tf.eye(3))
    with pytest.raises(ValueError, match="`ks` must list"):
        tf_ops.metrics.FactorizedTopK(tf.eye(3), ks=10)
