"""The raw cross-entropy ops and tf_ops.nn, against stock and a float64 reference."""

import numpy as np
import pytest
import tensorflow as tf
from support.reference import DTYPES, ONE_STEP, assert_close, sample, wide

from tf_ops import losses, nn, raw_ops
from tf_ops.python import gen_nn_ops
from tf_ops.python.compat.private_tf_calls import our_op_in

Invalid = tf.errors.InvalidArgumentError
dense_loss = nn.softmax_cross_entropy_with_logits
sparse_loss = nn.sparse_softmax_cross_entropy_with_logits
# Each of the three loops: across rows up to 24 classes, tiles of 2,048, segments of 65,536.
SHAPES = [(1, 1), (5, 2), (1100, 10), (300, 24), (7, 25), (3, 2049), (40, 1000), (2, 140_000)]
CLASS_COUNTS = [3, 3000, 70_000]


def reference(
    logits,
    labels,
    upstream=1,
    label_smoothing=0,
    class_weights=1,
    ignore_index=None,
    soft_cap=None,
    z_loss=0,
):
    """The loss, and the gradient by the logits."""
    logits, classes, slope = wide(logits), logits.shape[-1], 1
    if soft_cap:
        logits, slope = soft_cap * np.tanh(logits / soft_cap), np.cosh(logits / soft_cap) ** -2
    ignored = np.zeros(logits.shape[:-1], bool)
    if np.ndim(labels) < logits.ndim:
        ignored, labels = (
            np.equal(labels, ignore_index),
            np.arange(classes) == np.array(labels)[..., None],
        )
    targets = wide(class_weights) * (
        (1 - label_smoothing) * wide(labels) + label_smoothing / classes
    )
    targets[ignored] = 0
    shifted = logits - logits.max(-1, keepdims=True)
    log_softmax = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    grad = targets.sum(-1, keepdims=True) * np.exp(log_softmax) - targets
    loss = -(targets * np.where(targets == 0, 0, log_softmax)).sum(-1)
    if z_loss:
        log_sum = np.where(ignored, 0, np.logaddexp.reduce(logits, -1))
        loss = loss + z_loss * log_sum**2
        grad += 2 * z_loss * log_sum[..., None] * np.exp(log_softmax)
    return loss, wide(upstream)[..., None] * grad * slope


def loss_and_gradient(backend, function, logits, labels, upstream=None, **options):
    def run(logits):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            loss = function(labels, logits, **options)
        return loss, tape.gradient(loss, logits, upstream)

    return backend.compile(run)(tf.convert_to_tensor(logits))


def distributions(shape, random, dtype=tf.float32):
    labels = random.random(shape) ** 4
    return tf.cast(labels / labels.sum(-1, keepdims=True), dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
def test_raw_ops_equal_stock_in_float64(backend, sparse, dtype, random):
    name = "Sparse" * sparse + "SoftmaxCrossEntropyWithLogits"
    for shape in SHAPES[1::3] if backend.xla else SHAPES:
        logits = 3 * sample(shape, random, dtype)
        labels = (
            random.integers(0, shape[1], shape[0])
            if sparse
            else distributions(shape, random, dtype)
        )
        ours = backend.compile(getattr(raw_ops, name))(features=logits, labels=labels)
        stock = getattr(tf.raw_ops, name)(
            features=wide(logits), labels=labels if sparse else wide(labels)
        )
        for actual, expected in zip(ours, stock, strict=True):
            assert actual.dtype == dtype
            # float16 holds nothing between 0 and 6e-8, so tiny gradients get the scale of the 1.
            assert_close(np.append(wide(actual), 1), np.append(expected, 1), ONE_STEP[dtype])


@pytest.mark.parametrize("classes", [3, 50])
@pytest.mark.parametrize("small", [(1, None), (4, 1), (None,), (1, 1), ()], ids=str)
def test_raw_dense_op_broadcasts_either_input(backend, small, classes, random):
    shapes = [(4, classes), tuple(size or classes for size in small)]
    for features, labels in (shapes, shapes[::-1]):
        inputs = {"features": sample(features, random), "labels": sample(labels, random)}
        ours = backend.compile(raw_ops.SoftmaxCrossEntropyWithLogits)(**inputs)
        full = {name: tf.broadcast_to(value, shapes[0]) for name, value in inputs.items()}
        for actual, expected in zip(
            ours, tf.raw_ops.SoftmaxCrossEntropyWithLogits(**full), strict=True
        ):
            assert_close(actual, expected, ONE_STEP[tf.float32])


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
def test_loss_and_gradient_follow_the_formula(backend, sparse, dtype, random):
    for shape in [(2, 3, 7)] if backend.xla else [(6,), (2, 3, 7), *SHAPES[1:]]:
        logits, upstream = 3 * sample(shape, random, dtype), sample(shape[:-1], random, dtype)
        weights = np.float32(random.uniform(0.5, 2, shape[-1]))
        # Dense labels need not sum to 1.
        labels = (
            random.integers(0, shape[-1], shape[:-1])
            if sparse
            else 2 * distributions(shape, random)
        )
        for options in (
            {},
            {"class_weights": weights},
            {"label_smoothing": 0.25, "class_weights": weights},
            {"soft_cap": 4.3},
            {"z_loss": 0.03},
            {"soft_cap": 30, "z_loss": 1e-4, "label_smoothing": 0.1, "class_weights": weights},
        ):
            if sparse and options:
                labels = np.where(random.random(shape[:-1]) < 0.3, -100, labels)
                options = options | {"ignore_index": -100}
            ours = loss_and_gradient(
                backend, sparse_loss if sparse else dense_loss, logits, labels, upstream, **options
            )
            for actual, expected in zip(
                ours, reference(logits, labels, upstream, **options), strict=True
            ):
                assert (actual.dtype, actual.shape) == (dtype, expected.shape)
                pad = [1] if dtype == tf.float16 else []  # As above.
                assert_close(
                    np.append(wide(actual), pad), np.append(expected, pad), ONE_STEP[dtype]
                )


@pytest.mark.parametrize("axis", [-1, 0, 1, -2])
def test_equals_tf_nn_on_any_axis(backend, axis, random):
    logits = sample((3, 4, 5), random)
    labels = tf.nn.softmax(sample((3, 4, 5), random), axis)
    ours = loss_and_gradient(backend, dense_loss, logits, labels, axis=axis)
    stock_loss = tf.nn.softmax_cross_entropy_with_logits  # Which fails on an axis of -2.
    stock = loss_and_gradient(backend, stock_loss, logits, labels, axis=axis % 3)
    for actual, expected in zip(ours, stock, strict=True):
        assert_close(actual, expected, ONE_STEP[tf.float32])


def test_unknown_shapes_and_broadcast_labels(random):
    logits, labels = sample((3, 4, 5), random), distributions((4, 1), random)
    unknown = tf.function(
        lambda y, x: dense_loss(y, x, axis=1), input_signature=2 * [tf.TensorSpec(None)]
    )
    expected = tf.nn.softmax_cross_entropy_with_logits(
        tf.broadcast_to(labels, [3, 4, 5]), logits, 1
    )
    assert_close(unknown(labels, logits), expected, ONE_STEP[tf.float32])
    assert_close(dense_loss(labels, logits, axis=1), expected, ONE_STEP[tf.float32])


OPTIONS = {"label_smoothing": 0.2, "class_weights": [0.5, 1, 2, 3]}
CAPPED = OPTIONS | {"soft_cap": 1.7, "z_loss": 0.3}


def both_outputs(x, y):
    options = [tf.constant(each, x.dtype) for each in ([], [0.1], [1.7], [0.3])]
    loss, _, _, grad = gen_nn_ops.cross_entropy_and_grad(x, y, *options, upstream=x[:, 0])
    return loss + grad[:, 1]


DIFFERENTIABLE = {
    "dense, capped": lambda x, y: dense_loss(y, x, **CAPPED),
    "sparse, capped": lambda x, y: sparse_loss([3, -1, 0], x, ignore_index=-1, **CAPPED) * y[:, 0],
    "z-loss": lambda x, y: dense_loss(y, x, z_loss=0.3),
    "with its gradient": both_outputs,
    "dense": lambda x, y: dense_loss(y, x),
    "gathered": lambda x, y: tf.gather(dense_loss(y, x), [2, 0]),
    "dense with options": lambda x, y: dense_loss(y[0], x, **OPTIONS),
    "sparse": lambda x, y: sparse_loss([3, -1, 0], x, ignore_index=-1, **OPTIONS) * y[:, 0],
    "raw dense": lambda x, y: raw_ops.SoftmaxCrossEntropyWithLogits(
        features=x[:1], labels=tf.nn.softmax(y)
    )[0],
    "raw sparse": lambda x, y: raw_ops.SparseSoftmaxCrossEntropyWithLogits(
        features=x * y, labels=[3, 1, 0]
    )[0],
}


@pytest.mark.sampled
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("loss", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
def test_gradients_equal_finite_differences(loss, order, random):
    def gradient(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            value = tf.square(loss(*inputs))  # So that the upstream gradient varies too.
        return tf.concat(tape.gradient(value, inputs), 0)

    inputs = [sample((3, 4), random, tf.float64), tf.constant(random.random((3, 4)))]
    exact, numerical = tf.test.compute_gradient([loss, gradient][order - 1], inputs, delta=1e-5)
    for actual, expected in zip(exact, numerical, strict=True):
        assert_close(actual, expected, 1e-7)  # Central differences err by about 1e-16 / 1e-5.


def both_ways(backend, logits, classes):
    """Loss and gradient by every path, given each example's class."""
    logits, one_hot = tf.constant(logits, tf.float32), tf.one_hot(classes, np.shape(logits)[-1])
    yield loss_and_gradient(backend, sparse_loss, logits, classes)
    yield loss_and_gradient(backend, dense_loss, logits, one_hot)
    yield backend.compile(raw_ops.SoftmaxCrossEntropyWithLogits)(features=logits, labels=one_hot)
    yield backend.compile(raw_ops.SparseSoftmaxCrossEntropyWithLogits)(
        features=logits, labels=classes
    )


@pytest.mark.parametrize("classes", CLASS_COUNTS)
def test_extreme_logits(backend, classes, random):
    logits = np.float32(random.normal(size=(4, classes)) + np.array([[1e4], [-1e4], [0], [0]]))
    logits[2, :-2], logits[2, -2:] = -np.inf, 0  # Masked classes, whole tiles of them.
    logits[3, :2] = 1e4, -1e4
    labels = [0, 1, classes - 1, 1]
    expected = reference(logits, labels)
    assert expected[0][2] == pytest.approx(0.693147, abs=1e-6)
    for loss, grad in both_ways(backend, logits, labels):
        np.testing.assert_allclose(loss, expected[0], rtol=ONE_STEP[tf.float32])
        assert_close(grad, expected[1], ONE_STEP[tf.float32])
        assert not np.any(grad[2, :-2])


@pytest.mark.parametrize(
    "dtype", [tf.float32, tf.float64, tf.bfloat16], ids=lambda dtype: dtype.name
)
@pytest.mark.parametrize("classes", [4, *CLASS_COUNTS[1:]])
def test_common_offset_of_a_row_changes_nothing(backend, classes, dtype):
    offsets = [0, dtype.min, dtype.max, -1e9, 2.0**25, -(2.0**27), 1e15, 100, -1e5]
    logits = tf.cast(tf.constant(np.float64(offsets))[:, None] + np.zeros(classes), dtype)
    labels = np.zeros(len(offsets), "int64")
    one_hot = tf.one_hot(labels, classes, dtype=dtype)

    def by_linear(labels, logits):
        return nn.linear_cross_entropy(logits[:, :1], tf.ones([1, classes], dtype), labels)

    wanted = reference(0 * one_hot, labels)
    for loss, grad in [
        loss_and_gradient(backend, sparse_loss, logits, labels),
        loss_and_gradient(backend, dense_loss, logits, one_hot),
        backend.compile(raw_ops.SoftmaxCrossEntropyWithLogits)(features=logits, labels=one_hot),
    ]:
        assert_close(loss, wanted[0], ONE_STEP[dtype])
        assert_close(grad, wanted[1], ONE_STEP[dtype])
        assert_close(grad[:, 1:], wanted[1][:, 1:], ONE_STEP[dtype])  # At their own scale too.
    if dtype == tf.float32:  # Its gradient is the sum of the row's, which is zero.
        assert np.abs(loss_and_gradient(backend, by_linear, logits, labels)[1]).max() < 1e-3


@pytest.mark.parametrize("classes", CLASS_COUNTS)
def test_nan_and_infinity_never_give_a_finite_loss(backend, classes):
    logits = np.zeros([7, classes], np.float32)
    logits[0, 0] = logits[1, 1] = logits[2, -1] = np.nan
    logits[3, -1], logits[4], logits[5, 1] = np.inf, -np.inf, -np.inf
    for loss, _ in both_ways(backend, logits, [1] * 7):
        assert np.isnan(loss[:5]).all()
        assert loss[5] == np.inf
        assert float(loss[6]) == pytest.approx(np.log(classes), rel=ONE_STEP[tf.float32])


@pytest.mark.parametrize("shape", [(0, 5), (3, 1)])
def test_empty_batch_and_one_class(backend, shape):
    for loss, grad in both_ways(backend, np.ones(shape), tf.zeros(shape[:1], tf.int32)):
        np.testing.assert_array_equal(loss, np.zeros(shape[0]), strict=False)
        np.testing.assert_array_equal(grad, np.zeros(shape))


def test_float16_sum_does_not_overflow():
    loss, _ = raw_ops.SparseSoftmaxCrossEntropyWithLogits(
        features=tf.zeros([1, 70_000], tf.float16), labels=[0]
    )
    assert loss[0] == np.float16(11.156)


@pytest.mark.parametrize("classes", CLASS_COUNTS)
def test_ignored_example_counts_for_nothing_whatever_its_logits(backend, classes):
    logits = tf.fill([2, classes], np.nan)
    for options in ({}, {"soft_cap": 3, "z_loss": 0.1}):
        for result in loss_and_gradient(
            backend, sparse_loss, logits, [1, 1], ignore_index=1, **options
        ):
            assert not np.any(result)


@pytest.mark.parametrize("classes", [5, 100, 5000, 140_000])
def test_one_pass_gives_the_loss_the_gradient_and_the_first_largest_logit(backend, classes, random):
    logits = np.float32(random.normal(size=(7, classes)))
    logits[1, [2, classes // 2, -1]] = logits[2, [-2, -1]] = 9  # Ties, across tiles and threads.
    logits[3], logits[4, :-1] = 0, -np.inf
    logits[5] = np.linspace(-1, 1, classes)  # Each tile has a new largest.
    labels, upstream = np.array([0, 1, 2, 3, classes - 1, 4, -1]), sample([7], random)
    weights = np.float32(random.uniform(0.5, 2, classes))
    for cap in (None, 30):
        loss, _, predicted, grad = backend.compile(raw_ops.CrossEntropyAndGrad)(
            logits=tf.constant(logits), labels=labels, class_weights=weights, label_smoothing=[],
            soft_cap=[30.0] if cap else [], z_loss=[0.01], upstream=upstream, ignore_index=[-1],
        )  # fmt: skip
        expected = reference(logits, labels, upstream, 0, weights, -1, cap, 0.01)
        assert_close(loss, expected[0], ONE_STEP[tf.float32])
        assert_close(grad, expected[1], ONE_STEP[tf.float32])
        np.testing.assert_array_equal(predicted, [*np.argmax(logits[:-1], -1), -1])


@pytest.mark.parametrize(
    "option",
    [
        {"soft_cap": 0},
        {"soft_cap": -30},
        {"soft_cap": 1e-40},
        {"soft_cap": np.nan},
        {"z_loss": -1},
        {"z_loss": np.inf},
    ],
    ids=str,
)
def test_option_out_of_range_is_named(option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}` must be"):
        sparse_loss([0], tf.zeros([1, 3]), **option)


def test_infinite_cap_is_none_and_options_may_be_tensors(random):
    logits = 5 * sample((3, 9), random)
    np.testing.assert_array_equal(
        sparse_loss([0, 1, 2], logits, soft_cap=np.inf), sparse_loss([0, 1, 2], logits)
    )
    loss = sparse_loss([0, 1, 2], logits, soft_cap=tf.Variable(2.0), z_loss=tf.constant(0.5))
    assert_close(
        loss, reference(logits, [0, 1, 2], soft_cap=2, z_loss=0.5)[0], ONE_STEP[tf.float32]
    )


def test_evaluation_writes_nothing_of_the_logits_size_and_training_one_tensor():
    def large_outputs(function):
        graph = tf.function(function).get_concrete_function(tf.TensorSpec([8, 99])).graph
        ops = [op for op in graph.get_operations() if op.type not in ("Placeholder", "Identity")]
        return [our_op_in(op.node_def) for op in ops for out in op.outputs if out.shape == [8, 99]]

    def loss(logits):
        return sparse_loss(tf.range(8), logits, label_smoothing=0.1)

    assert large_outputs(loss) == []
    assert large_outputs(lambda x: tf.gradients(loss(x), x)) == ["TfOps>CrossEntropyGrad"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: sparse_loss([[0, 1, 2], [3, 4, 0]], x),
            r"labels\[1, 1\] = 4 is outside \[0, 4\)",
        ),
        (
            lambda x: sparse_loss([[0, -1, 2], [3, 0, 0]], x, ignore_index=-2),
            r"labels\[0, 1\] = -1",
        ),
        (
            lambda x: sparse_loss([[0, 1], [1, 0], [0, 0]], x),
            r"labels has shape \[3,2\].* need \[2,3\]",
        ),
        (
            lambda x: dense_loss(tf.ones([2, 3, 5]), x),
            r"labels has shape \[2,3,5\].* need \[2,3,4\]",
        ),
        (
            lambda x: dense_loss(x, x, class_weights=[1, 2]),
            r"class_weights has shape \[2\].* need \[4\]",
        ),
        (lambda x: dense_loss(x[..., :0], x[..., :0]), "there are no classes"),
        (lambda x: sparse_loss(0, 1.0), "must have an axis of classes"),
        (
            lambda x: raw_ops.SoftmaxCrossEntropyWithLogits(features=x, labels=x),
            "do not broadcast to a matrix",
        ),
        (
            lambda x: raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=x[0], labels=[0, 9, 0]),
            r"labels\[1\] = 9",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(Invalid, match=message):
        call(tf.zeros([2, 3, 4]))


@pytest.mark.parametrize(
    "call", [lambda x: sparse_loss([0, 1, 0], x), lambda x: dense_loss(tf.ones([2, 5]), x)]
)
def test_shapes_that_do_not_fit_raise_stocks_type_of_error(call):
    for run in (call, tf.function(call)):
        with pytest.raises(ValueError, match="labels has shape"):
            run(tf.zeros([2, 4]))


def test_ignore_index_beyond_the_labels_dtype_ignores_nothing(backend):
    loss = backend.compile(lambda y: sparse_loss(y, tf.zeros([1, 2]), ignore_index=2**32 + 1))
    assert_close(loss(tf.constant([1], tf.int32)), [np.log(2)], ONE_STEP[tf.float32])


VECTORIZED = DIFFERENTIABLE | {
    "weights that vary": lambda x, y: sparse_loss([3, 1, 0], x, class_weights=y[0]),
    "labels that vary": lambda x, y: sparse_loss(tf.argmax(y, 1), x),
    "raw, broadcast": lambda x, y: raw_ops.SoftmaxCrossEntropyWithLogits(features=x, labels=y[0])[
        1
    ],
    "linear": lambda x, y: nn.linear_cross_entropy(x, tf.transpose(y), [2, 0, 1], chunk_size=2),
    "linear, labels that vary": lambda x, y: nn.linear_cross_entropy(
        x, tf.transpose(y), tf.argmax(y[:, :3], 1), ignore_index=1, chunk_size=2
    ),
    "linear, mean": lambda x, y: nn.linear_cross_entropy(
        x, tf.transpose(y), [2, 0, 1], reduction="mean", sample_weight=y[:, 0], chunk_size=2
    ),
    "keras": lambda x, y: losses.SparseCategoricalCrossentropy(True, -1)(
        tf.constant([3, -1, 0]), x
    ),
}


@pytest.mark.parametrize("loss", VECTORIZED.values(), ids=VECTORIZED)
def test_per_example_gradients_and_jacobians_are_vectorized(loss, random):
    def with_gradient(inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            value = loss(*inputs)
            # The plain sum of softmax - labels is constant: its gradient is only rounding error.
            squares = tf.square(value)
        return value, tape.gradient(squares, inputs[0])

    inputs = sample((5, 3, 4), random), tf.cast(random.random((5, 3, 4)), tf.float32)
    ours = tf.vectorized_map(with_gradient, inputs, fallback_to_while_loop=False)
    one_by_one = [with_gradient(each) for each in zip(*inputs, strict=True)]
    for actual, wanted in zip(ours, zip(*one_by_one, strict=True), strict=True):
        assert np.abs(wanted).max() > 0.01
        assert_close(actual, tf.stack(wanted), ONE_STEP[tf.float32])

    x, y = (each[0] for each in inputs)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        value = loss(x, y)
    jacobians = (tape.jacobian(value, x, experimental_use_pfor=each) for each in (True, False))
    assert_close(*jacobians, ONE_STEP[tf.float32])


def test_label_out_of_range_gives_nan_under_xla():
    loss = tf.function(sparse_loss, jit_compile=True)(tf.constant([0, 4, -1]), tf.zeros([3, 4]))
    np.testing.assert_array_equal(np.isnan(loss), [False, True, True])


@pytest.mark.parametrize("classes", [4, 100])
def test_label_out_of_range_spoils_no_gradient_where_nothing_can_raise(backend, classes, random):
    if backend.name == "cpu":
        pytest.skip("the CPU raises")
    logits, labels = sample((3, classes), random), tf.constant([-100, 1, classes])
    expected = reference(logits, [1, 1, 1], upstream=[0, 1, 0])[1]

    def by_head(labels, logits):
        return nn.linear_cross_entropy(logits, tf.eye(classes), labels, reduction="sum")

    raw = backend.compile(raw_ops.SparseSoftmaxCrossEntropyWithLogits)
    results = [loss_and_gradient(backend, sparse_loss, logits, labels)]
    results.append(raw(features=logits, labels=labels))
    if backend.xla:  # Otherwise the head checks its labels.
        results.append(loss_and_gradient(backend, by_head, logits, labels))
    for loss, grad in results:
        assert np.isnan(np.sum(loss))
        assert_close(grad, expected, ONE_STEP[tf.float32])


@pytest.mark.parametrize("cap", [1e30, 3e38, 1e39])
def test_huge_cap_changes_nothing(backend, cap):
    logits = np.float32([[1, 0]])
    ours = loss_and_gradient(backend, sparse_loss, logits, [0], soft_cap=cap)
    for actual, expected in zip(ours, reference(logits, [0]), strict=True):
        assert_close(actual, expected, ONE_STEP[tf.float32])
