"""The gradients of the cross-entropy ops. Only the first by the logits is a kernel of ours."""

from typing import Any

import tensorflow as tf

from tf_ops.python import gen_nn_ops
from tf_ops.python.compat import private_tf


def _label_weights(weights: tf.Tensor, smoothing: tf.Tensor) -> tf.Tensor:
    """The derivative of each class's target by its label. Either argument may be empty."""
    ones = tf.ones([1 - tf.minimum(tf.size(weights), 1)], weights.dtype)
    return tf.concat([weights, ones], 0) * (1 - tf.reduce_sum(smoothing))


def _through_softmax(logits: tf.Tensor, grad: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns softmax(logits), and `grad` less its mean under that softmax."""
    softmax = tf.nn.softmax(tf.cast(logits, grad.dtype))
    return softmax, grad - tf.reduce_sum(softmax * grad, -1, keepdims=True)


def _wants_label_gradient(op: Any) -> bool:
    return op.inputs[1].dtype.is_floating and not private_tf.skips_input(op, 1)


@tf.RegisterGradient("TfOps>CrossEntropy")
def _cross_entropy(op: Any, upstream: tf.Tensor, _: Any) -> list[tf.Tensor | None]:
    logits, labels, weights, smoothing = op.inputs
    upstream = tf.convert_to_tensor(upstream)  # After a gather, it comes as slices.
    by_logits = gen_nn_ops.cross_entropy_grad(
        *op.inputs, op.outputs[1], upstream, op.get_attr("ignore_index")
    )
    by_labels = None
    if _wants_label_gradient(op):
        surprise = -tf.nn.log_softmax(tf.cast(logits, upstream.dtype))
        by_labels = tf.cast(
            upstream[..., None] * _label_weights(weights, smoothing) * surprise, labels.dtype
        )
    return [by_logits, by_labels, None, None]


@tf.RegisterGradient("TfOps>CrossEntropyGrad")
def _cross_entropy_grad(op: Any, grad: tf.Tensor) -> list[tf.Tensor | None]:
    """The stats are functions of the logits and labels, whose gradients here include theirs."""
    logits, labels, weights, smoothing, stats, upstream = op.inputs
    grad = tf.cast(tf.convert_to_tensor(grad), upstream.dtype)
    softmax, centered = _through_softmax(logits, grad)
    scale = upstream[..., None] * tf.cast(tf.stop_gradient(stats)[..., 1:], grad.dtype)
    by_logits = tf.cast(tf.math.multiply_no_nan(softmax * centered, scale), logits.dtype)
    by_labels = None
    if _wants_label_gradient(op):
        by_labels = tf.cast(
            -upstream[..., None] * _label_weights(weights, smoothing) * centered, labels.dtype
        )
    unit = gen_nn_ops.cross_entropy_grad(
        *op.inputs[:5], tf.ones_like(upstream), op.get_attr("ignore_index")
    )
    by_upstream = tf.reduce_sum(grad * tf.cast(unit, grad.dtype), -1)
    return [by_logits, by_labels, None, None, None, by_upstream]


@tf.RegisterGradient("TfOps>SoftmaxCrossEntropyWithLogits")
@tf.RegisterGradient("TfOps>SparseSoftmaxCrossEntropyWithLogits")
def _stock_signature(op: Any, by_loss: tf.Tensor, by_backprop: tf.Tensor) -> list[tf.Tensor | None]:
    features, labels = op.inputs
    by_loss, by_backprop = tf.convert_to_tensor(by_loss), tf.convert_to_tensor(by_backprop)
    backprop = op.outputs[1]
    logits = tf.broadcast_to(features, tf.shape(backprop))
    softmax, centered = _through_softmax(logits, by_backprop)
    by_features = _sum_to(by_loss[:, None] * backprop + softmax * centered, features)
    if not _wants_label_gradient(op):
        return [by_features, None]
    return [
        by_features,
        _sum_to(-by_loss[:, None] * tf.nn.log_softmax(logits) - by_backprop, labels),
    ]


def _sum_to(grad: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
    """The gradient of a tensor that was broadcast."""
    axes, _ = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(source), s1=tf.shape(grad))
    return tf.reshape(tf.reduce_sum(grad, axes), tf.shape(source))
