import numpy as np
import pytest
import tensorflow as tf
from support.reference import ONE_STEP, assert_close, sample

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
