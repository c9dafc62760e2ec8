import numpy as np
import pytest
import tensorflow as tf
from support.reference import ONE_STEP, assert_close, sample, wide

from tf_ops import nn

OPTIONS = {"ignore_index": 3, "label_smoothing": 0.1, "class_weights": np.linspace(1, 2, 30)}


def with_gradients(loss, inputs, upstream):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        value = loss(*inputs)
    return [value, *tape.gradient(value, inputs, upstream)]


@pytest.mark.parametrize(
    ("examples", "chunk_size", "transposed", "has_bias", "options"),
    [((13,), 4, False, True, {}), ((2, 6), 3, True, False, OPTIONS), ((5,), None, True, True, {})],
)
def test_equals_the_product_and_then_the_loss(
    backend, examples, chunk_size, transposed, has_bias, options, random
):
    shapes = [(*examples, 8), (30, 8) if transposed else (8, 30), (30,)][: 2 + has_bias]
    inputs, upstream = [sample(shape, random) for shape in shapes], sample(examples, random)
    labels = random.integers(0, 6, examples)

    def ours(features, kernel, bias=None):
        return nn.linear_cross_entropy(
            features,
            kernel,
            labels,
            bias,
            transpose_kernel=transposed,
            chunk_size=chunk_size,
            **options,
        )

    def plain(features, kernel, bias=0):
        logits = tf.matmul(features, kernel, transpose_b=transposed) + bias
        return nn.sparse_softmax_cross_entropy_with_logits(labels, logits, **options)

    results = backend.compile(lambda *x: with_gradients(ours, x, upstream))(*inputs)
    for actual, expected in zip(results, with_gradients(plain, inputs, upstream), strict=True):
        assert_close(actual, expected, ONE_STEP[tf.float32])


@pytest.mark.parametrize("examples", [0, 7])
def test_unknown_batch_size_and_variables(examples, random):
    kernel, features = tf.Variable(sample((8, 30), random)), sample((examples, 8), random)

    def gradient(loss, features):
        with tf.GradientTape() as tape:
            value = loss(features, tf.ones(tf.shape(features)[:1], tf.int32))
        return tape.gradient(value, kernel)

    ours = tf.function(
        lambda x: gradient(lambda x, y: nn.linear_cross_entropy(x, kernel, y, chunk_size=2), x),
        input_signature=[tf.TensorSpec([None, 8])],
    )
    expected = gradient(
        lambda x, y: nn.sparse_softmax_cross_entropy_with_logits(y, x @ kernel), features
    )
    assert_close(ours(features), expected, ONE_STEP[tf.float32])


def test_bad_input_is_named():
    features, kernel = tf.zeros([6, 8]), tf.zeros([8, 30])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)outside.*31.*position.*4"):
        nn.linear_cross_entropy(features, kernel, [0, 0, 0, 0, 31, 0], chunk_size=2)
    with pytest.raises(ValueError, match=r"`features` has shape \(6, 8\).* need \(5, 8\)"):
        nn.linear_cross_entropy(features, kernel, [0] * 5)
    with pytest.raises(ValueError, match=r"`bias` has shape \(8,\).* need \(30,\)"):
        nn.linear_cross_entropy(features, kernel, [0] * 6, tf.zeros([8]))


def unfused(
    features, kernel, bias, labels, weights, reduction, ignore_index=None, soft_cap=None, z_loss=0
):
    """The loss and the accuracy, by TensorFlow's own ops in float64."""
    features, kernel, bias = (tf.cast(x, tf.float64) for x in (features, kernel, bias))
    weights = np.where(labels == ignore_index, 0, weights)
    logits = tf.tensordot(features, kernel, 1) + bias
    if soft_cap:
        logits = soft_cap * tf.tanh(logits / soft_cap)
    safe = np.where(weights == 0, 0, labels)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(safe, logits)
    losses = weights * (losses + z_loss * tf.reduce_logsumexp(logits, -1) ** 2)
    hits = (np.argmax(logits, -1) == labels) & (weights != 0)
    if reduction is None:
        return losses, hits
    total = np.sum(weights) or 1
    return tf.reduce_sum(losses) / (total if reduction == "mean" else 1), np.sum(
        hits * weights
    ) / total


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(9))
def test_random_settings_equal_the_float64_reference(backend, seed):
    random = np.random.default_rng(seed)
    examples, classes = [(23,), (3, 7), (2, 2, 5)][seed // 3], random.choice([3, 40])
    inputs = [sample(shape, random) for shape in [(*examples, 8), (8, classes), (classes,)]]
    labels = random.integers(-1, 3, examples)
    weights = random.choice([0, 0.5, 2], examples[random.integers(len(examples)) :])
    options = {
        "reduction": [None, "sum", "mean"][seed % 3],
        "ignore_index": -1,
        "soft_cap": random.choice([None, 2.5]),
        "z_loss": random.choice([0, 0.05]),
    }
    chunk_size = random.choice([None, 2, 5])

    def run(function):
        def results(*inputs):
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                loss, accuracy = function(*inputs)
                objective = tf.sin(loss / 9)  # So that the loss's gradient is not 1.
            return loss, accuracy, *tape.gradient(objective, inputs)

        return results

    def ours(features, kernel, bias):
        return nn.linear_cross_entropy(
            features,
            kernel,
            labels,
            bias,
            sample_weight=weights,
            return_accuracy=True,
            chunk_size=chunk_size,
            **options,
        )

    expected = run(lambda *x: unfused(*x, labels, weights, **options))(*inputs)
    for compile in (backend.compile, lambda f: tf.function(backend.compile(f))):
        for actual, wanted in zip(compile(run(ours))(*inputs), expected, strict=True):
            assert_close(actual, np.float64(wanted), ONE_STEP[tf.float32])


@pytest.mark.parametrize("reduction", [None, "sum", "mean"])
def test_gradients_with_cap_and_z_loss_equal_finite_differences(reduction, random):
    def loss(features, kernel, bias):
        return nn.linear_cross_entropy(
            features, kernel, [4, 0, -1, 2, 1], bias, transpose_kernel=True, ignore_index=-1,
            reduction=reduction, sample_weight=[1, 0.5, 3, 0, 2], soft_cap=1.5, z_loss=0.2,
            chunk_size=2,
        )  # fmt: skip

    inputs = [sample(shape, random, tf.float64) for shape in [(5, 3), (5, 3), (5,)]]
    exact, numerical = tf.test.compute_gradient(tf.function(loss), inputs, delta=1e-5)
    for actual, expected in zip(exact, numerical, strict=True):
        assert_close(actual, expected, 1e-7)  # Central differences err by about 1e-16 / 1e-5.


@pytest.mark.parametrize("reduction", [None, "sum", "mean"])
@pytest.mark.parametrize("labels", [[], [-1] * 5], ids=["empty", "all ignored"])
def test_no_example_gives_zeros(backend, labels, reduction):
    def results(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss, accuracy = nn.linear_cross_entropy(
                *inputs[:2],
                tf.constant(labels, tf.int32),
                inputs[2],
                ignore_index=-1,
                reduction=reduction,
                return_accuracy=True,
            )
        return loss, accuracy, *tape.gradient(loss, inputs)

    inputs = tf.fill([len(labels), 4], np.nan), tf.ones([4, 9]), tf.ones([9])
    shapes = 2 * [[] if reduction else [len(labels)]] + [x.shape for x in inputs]
    for actual, shape in zip(backend.compile(results)(*inputs), shapes, strict=True):
        np.testing.assert_array_equal(actual, np.zeros(shape, "float32"), strict=True)


@pytest.mark.parametrize("reduction", [None, "mean"])
def test_dropped_examples_may_hold_anything(backend, reduction, random):
    features, kernel = sample((6, 4), random).numpy(), sample((4, 9), random)

    def results(features, labels):
        def loss(x, w):
            return nn.linear_cross_entropy(
                x,
                w,
                labels,
                ignore_index=-1,
                sample_weight=np.arange(6) != 3,
                reduction=reduction,
                chunk_size=3,
            )

        return backend.compile(lambda *x: with_gradients(loss, x, None))(
            tf.constant(features), kernel
        )

    expected = results(features, [-1, 1, 2, 3, 4, 5])
    features[0], features[3] = np.nan, np.inf
    for actual, wanted in zip(results(features, [-1, 1, 2, 99, 4, 5]), expected, strict=True):
        assert np.isfinite(actual).all()
        np.testing.assert_array_equal(actual, wanted)


def test_first_of_the_largest_logits_is_the_prediction(backend):
    kernel = tf.constant([[0.0, 2, 1, 2]])
    function = backend.compile(
        lambda y: nn.linear_cross_entropy(tf.ones([4, 1]), kernel, y, return_accuracy=True)
    )
    np.testing.assert_array_equal(function(tf.range(4))[1], [0, 1, 0, 0])


def products(monkeypatch, run):
    """The shape of each matrix product's result."""
    shapes, matmul = [], tf.matmul

    def counted(*args, **kwargs):
        result = matmul(*args, **kwargs)
        shapes.append(tuple(result.shape))
        return result

    monkeypatch.setattr(tf, "matmul", counted)
    run()
    return shapes


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(("watched", "count"), [("", 1), ("x", 2), ("w", 2), ("xw", 3)])
def test_makes_only_the_products_that_are_needed(monkeypatch, watched, count, traced):
    inputs = {"x": tf.ones([8, 4]), "w": tf.ones([4, 9])}

    def step():
        with tf.GradientTape() as tape:
            tape.watch([inputs[name] for name in watched])
            loss = nn.linear_cross_entropy(
                *inputs.values(), [1, -1] * 4, ignore_index=-1, reduction="mean"
            )
        return loss, tape.gradient(loss, [inputs[name] for name in watched])

    shapes = products(monkeypatch, tf.function(step) if traced else step)
    assert len(shapes) == count
    assert traced or shapes[0] == (4, 9)  # Without the ignored half.


def test_gradients_that_no_tape_announced_are_right(random):
    x, w = sample((5, 4), random), sample((4, 9), random)

    def loss(x, w, reduction="sum"):
        return tf.reduce_sum(nn.linear_cross_entropy(x, w, tf.range(5), reduction=reduction))

    def under_a_narrower_tape(x, w):
        with tf.GradientTape() as tape:
            tape.watch(x)
            return loss(x, w)

    expected = with_gradients(lambda x, w: loss(x, w, None), [x, w], None)[1:]
    for grads in [
        with_gradients(tf.function(loss), [x, w], None)[1:],
        with_gradients(tf.function(under_a_narrower_tape), [x, w], None)[1:],
        tf.function(lambda x, w: tf.gradients(loss(x, w), [x, w]))(x, w),
    ]:
        for actual, wanted in zip(grads, expected, strict=True):
            assert_close(actual, wanted, ONE_STEP[tf.float32])


def test_second_derivative_is_right_or_refused(random):
    x, w = sample((5, 4), random), sample((4, 9), random)

    def second(loss):
        return with_gradients(lambda w: with_gradients(loss, [x, w], None)[1] ** 2, [w], None)[1]

    expected = second(
        lambda x, w: tf.nn.sparse_softmax_cross_entropy_with_logits(tf.range(5), x @ w)
    )
    assert_close(
        second(lambda x, w: nn.linear_cross_entropy(x, w, tf.range(5))),
        expected,
        ONE_STEP[tf.float32],
    )
    with pytest.raises(LookupError, match="second derivative only with reduction=None"):
        second(lambda x, w: nn.linear_cross_entropy(x, w, tf.range(5), reduction="sum"))


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=lambda dtype: dtype.name)
def test_16_bit_gradients_survive_under_a_loss_scale(dtype, random):
    inputs = [tf.cast(sample(shape, random) / 4, dtype) for shape in [(50, 8), (8, 300)]]
    labels = random.integers(0, 300, 50)

    def grads(inputs):
        def loss(x, w):  # Without the scale, every gradient of a logit is below float16's range.
            return 1e8 * nn.linear_cross_entropy(x, w, labels, reduction="sum", sample_weight=1e-8)

        return with_gradients(loss, inputs, None)

    for actual, wanted in zip(
        grads(inputs), grads([tf.constant(wide(x)) for x in inputs]), strict=True
    ):
        assert_close(actual, wanted, 3 * ONE_STEP[dtype])  # The logits, their gradient, the result.


def test_bad_settings_are_named():
    arguments = tf.zeros([2, 3, 8]), tf.zeros([8, 30]), tf.zeros([2, 3], tf.int32)
    with pytest.raises(ValueError, match=r"`reduction` must be .* but is 'avg'"):
        nn.linear_cross_entropy(*arguments, reduction="avg")
    with pytest.raises(ValueError, match=r"`sample_weight` has shape \(2,\).* \(2, 3\)"):
        nn.linear_cross_entropy(*arguments, sample_weight=[1, 2])


@pytest.mark.parametrize("chunk_size", [2**31 - 2, 2**31, 2**70])
def test_huge_chunk_size_is_one_chunk(chunk_size):
    loss = nn.linear_cross_entropy(tf.ones([5, 1]), tf.ones([1, 2]), [0] * 5, chunk_size=chunk_size)
    assert_close(loss, np.full(5, np.log(2)), ONE_STEP[tf.float32])


@pytest.mark.parametrize("reduction", [None, "mean"])
def test_saved_model_takes_a_function_with_the_loss(reduction, tmp_path):
    module = tf.Module()
    module.kernel = tf.Variable([[1.0, 0.0]])
    module.loss = tf.function(
        lambda: nn.linear_cross_entropy([[1.0]], module.kernel, [0], reduction=reduction),
        input_signature=[],
    )
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    loss = tf.reduce_sum(loaded.loss())
    assert_close(loss, np.log1p(np.exp(-1)), ONE_STEP[tf.float32])


def loss_and_gradients(features, kernel, bias, labels, **options):
    with tf.GradientTape() as tape:
        tape.watch([features, kernel, bias])
        loss = nn.linear_cross_entropy(features, kernel, labels, bias, **options)
    return [loss, *tape.gradient(loss, [features, kernel, bias])]


@pytest.mark.parametrize(
    ("dtype", "count"), [(tf.bfloat16, 2048), (tf.float16, 8192), (tf.float32, 10**6)], ids=str
)
def test_gradients_are_sums_over_many_examples(backend, dtype, count):
    inputs = tf.ones([count, 1], dtype), tf.zeros([1, 3], dtype), tf.zeros([3], dtype)
    run = backend.compile(lambda *each: loss_and_gradients(*each, reduction="sum"))
    *_, by_kernel, by_bias = run(*inputs, tf.zeros([count], tf.int32))
    for grad in (by_kernel[0], by_bias):
        assert_close(grad, np.array([-2, 1, 1]) * count / 3, ONE_STEP[dtype])


@pytest.mark.parametrize("shape", [(None, 4), (3, None), None], ids=str)
def test_kernel_of_unknown_shape(shape, random):
    inputs = [*(sample(each, random) for each in [(5, 3), (3, 4), (4,)]), tf.range(5) % 4]
    specs = [*map(tf.TensorSpec, (None, shape, None)), tf.TensorSpec(None, tf.int32)]
    run = tf.function(lambda *each: loss_and_gradients(*each, chunk_size=shape and 2), specs)
    for ours, expected in zip(run(*inputs), loss_and_gradients(*inputs), strict=True):
        assert_close(ours, expected, ONE_STEP[tf.float32])
    with pytest.raises(tf.errors.InvalidArgumentError, match="differ in their width"):
        run(tf.ones([5, 6]), *inputs[1:])


@pytest.mark.parametrize("options", [{}, {"reduction": "mean", "ignore_index": 1}], ids=str)
def test_number_of_examples_may_depend_on_the_data_under_xla(options, random):
    def run(features, kernel, bias, labels):
        features, labels = (tf.boolean_mask(x, labels >= 0) for x in (features, labels))
        return loss_and_gradients(features, kernel, bias, labels, chunk_size=2, **options)

    inputs = [sample(each, random) for each in [(7, 3), (3, 4), (4,)]]
    inputs.append(tf.constant([0, -1, 1, 3, -1, -1, 2]))
    for ours, expected in zip(
        tf.function(run, jit_compile=True)(*inputs), run(*inputs), strict=True
    ):
        assert_close(ours, expected, ONE_STEP[tf.float32])


@pytest.mark.parametrize("reduction", [None, "sum"])
def test_forward_mode_beside_a_tape_that_watches_only_the_kernel(reduction, random):
    features, along = (tf.constant(random.normal(size=[5, 3])) for _ in range(2))
    kernel, labels = tf.Variable(random.normal(size=[3, 4])), tf.constant([0, 1, 2, 3, 0])

    def derivatives(loss):
        with tf.autodiff.ForwardAccumulator(features, along) as mode:
            with tf.GradientTape() as tape:
                total = tf.reduce_sum(loss())
            return mode.jvp(total), mode.jvp(tape.gradient(total, kernel))

    def plain():
        return -tf.gather(tf.nn.log_softmax(features @ kernel), labels, batch_dims=1)

    ours = derivatives(
        lambda: nn.linear_cross_entropy(features, kernel, labels, reduction=reduction)
    )
    for found, expected in zip(ours, derivatives(plain), strict=True):
        assert_close(found, expected, ONE_STEP[tf.float64])


@pytest.mark.cpu_kernels
@pytest.mark.sampled
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("reduction", [None, "mean"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.8, None])
@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
def test_narrow_kernel_goes_in_tiles_and_equals_chunks(transposed, reduction, kept, dtype, random):
    """With few examples that are kept, the graph takes chunks. One that is dropped may hold NaN."""
    shapes = [(203, 21), (3301, 21) if transposed else (21, 3301), (3301,)]
    inputs = [sample(shape, random, dtype) / 2 for shape in shapes]
    logits = tf.matmul(*inputs[:2], transpose_b=transposed) + inputs[2]
    labels = np.where(random.random(203) < 0.5, np.argmax(logits, 1), random.integers(0, 9, 203))
    if kept is not None:
        labels[random.random(203) >= kept] = -100
        inputs[0] = tf.where(labels[:, None] < 0, tf.cast(np.nan, dtype), inputs[0])
    options = {"transpose_kernel": transposed, "reduction": reduction, "return_accuracy": True}
    options["ignore_index"] = None if kept is None else -100

    def run(chunk_size, labels, *inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            found = nn.linear_cross_entropy(
                *inputs[:2], labels, inputs[2], chunk_size=chunk_size, **options
            )
        return *found, *tape.gradient(found[0], inputs)

    traced = tf.function(run).get_concrete_function(None, tf.constant(labels), *inputs)
    assert "ProductCrossEntropy" in str(traced.graph.as_graph_def())
    for actual, expected in zip(
        traced(None, labels, *inputs), run(64, labels, *inputs), strict=True
    ):
        assert_close(actual, expected, ONE_STEP[dtype])
