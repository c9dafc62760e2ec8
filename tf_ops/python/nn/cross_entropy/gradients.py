"""The gradients of the cross-entropy ops. Only the first by the logits is a kernel of ours."""

from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.cross_entropy import ops
from tf_ops.python.nn.cross_entropy.by_stock import capped, class_weights_or_one


def _label_weights(weights: tf.Tensor, smoothing: tf.Tensor) -> tf.Tensor:
    """The derivative of each class's target by its label. Either argument may be empty."""
    return class_weights_or_one(weights) * (1 - tf.reduce_sum(smoothing))


def _through_softmax(logits: tf.Tensor, grad: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns softmax(logits), and `grad` less its mean under that softmax."""
    softmax = tf.nn.softmax(tf.cast(logits, grad.dtype))
    return softmax, grad - tf.reduce_sum(softmax * grad, -1, keepdims=True)


def _wants_label_gradient(op: Any) -> bool:
    return op.inputs[1].dtype.is_floating and not private_tf.skips_input(op, 1)


class _Call:
    """One of the ops with options. `stats` are those of its logits."""

    def __init__(self, op: Any, stats: tf.Tensor) -> None:
        self.op, self.stats = op, stats
        self.is_v2 = op.type not in ("TfOps>CrossEntropy", "TfOps>CrossEntropyGrad")
        self.shared = list(op.inputs[: 6 if self.is_v2 else 4])
        self.logits, self.labels, self.weights, self.smoothing = self.shared[:4]
        self.cap, self.z_loss = self.shared[4:] or 2 * [tf.zeros([0], self.weights.dtype)]
        self.no_gradients = [None] * (len(self.shared) - 2)

    def of_loss(self, upstream: tf.Tensor) -> list[tf.Tensor | None]:
        """The gradients by the logits and the labels."""
        upstream = tf.convert_to_tensor(upstream)  # After a gather, it comes as slices.
        by_labels = None
        if _wants_label_gradient(self.op):
            by_labels = self._to_labels(upstream, tf.nn.log_softmax(self._capped()[0]))
        return [self._grad(upstream), by_labels]

    def of_grad(self, upstream: tf.Tensor, grad: tf.Tensor) -> list[tf.Tensor | None]:
        """The gradients by the logits, the labels and `upstream`. They include the stats'."""
        grad = tf.cast(tf.convert_to_tensor(grad), upstream.dtype)
        unit = tf.cast(self._grad(tf.ones_like(upstream)), grad.dtype)
        logits, slope, log_slope_rate = self._capped()
        softmax, centered = _through_softmax(logits, grad * slope)
        z_rate = 2 * tf.reduce_sum(self.z_loss)
        share = self._mass() + tf.math.multiply_no_nan(
            tf.reduce_logsumexp(logits, -1, True), z_rate
        )
        by_capped = softmax * (share * centered + z_rate * (grad * slope - centered))
        by_logits = by_capped * slope + grad * unit * log_slope_rate
        scale = upstream
        for ignored in self.op.get_attr("ignore_index"):
            scale *= tf.cast(tf.not_equal(tf.cast(self.labels, tf.int64), ignored), scale.dtype)
        return [
            tf.cast(tf.math.multiply_no_nan(by_logits, scale[..., None]), self.logits.dtype),
            self._to_labels(upstream, centered) if _wants_label_gradient(self.op) else None,
            tf.reduce_sum(grad * unit, -1),
        ]

    def _grad(self, upstream: tf.Tensor) -> tf.Tensor:
        op = ops.cross_entropy_grad_v2 if self.is_v2 else ops.cross_entropy_grad
        return op(*self.shared, self.stats, upstream, self.op.get_attr("ignore_index"))

    def _mass(self) -> tf.Tensor:
        """The sum of the targets: the stats' value, with its derivative by the labels."""
        mass = tf.cast(tf.stop_gradient(self.stats)[..., 1:], self.weights.dtype)
        if not self.labels.dtype.is_floating:
            return mass
        labels = tf.cast(self.labels, mass.dtype)
        varying = tf.reduce_sum(labels * _label_weights(self.weights, self.smoothing), -1, True)
        return mass + (varying - tf.stop_gradient(varying))

    def _to_labels(self, upstream: tf.Tensor, per_class: tf.Tensor) -> tf.Tensor:
        by_labels = -upstream[..., None] * _label_weights(self.weights, self.smoothing) * per_class
        return tf.cast(by_labels, self.labels.dtype)

    def _capped(self) -> tuple[Any, Any, Any]:
        return capped(tf.cast(self.logits, self.weights.dtype), self.cap)


@tf.RegisterGradient("TfOps>CrossEntropy")
@tf.RegisterGradient("TfOps>CrossEntropyV2")
def _cross_entropy(op: Any, upstream: tf.Tensor, *_: Any) -> list[tf.Tensor | None]:
    call = _Call(op, op.outputs[1])
    return [*call.of_loss(upstream), *call.no_gradients]


@tf.RegisterGradient("TfOps>CrossEntropyGrad")
@tf.RegisterGradient("TfOps>CrossEntropyGradV2")
def _cross_entropy_grad(op: Any, grad: tf.Tensor) -> list[tf.Tensor | None]:
    call = _Call(op, op.inputs[-2])
    by_logits, by_labels, by_upstream = call.of_grad(op.inputs[-1], grad)
    return [by_logits, by_labels, *call.no_gradients, None, by_upstream]


@tf.RegisterGradient("TfOps>CrossEntropyAndGrad")
def _cross_entropy_and_grad(op: Any, *grads: tf.Tensor) -> list[tf.Tensor | None]:
    call = _Call(op, op.outputs[1])
    *second, by_upstream = call.of_grad(op.inputs[-1], grads[-1])
    pairs = zip(call.of_loss(grads[0]), second, strict=True)
    return [*(a if b is None else a + b for a, b in pairs), *call.no_gradients, by_upstream]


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
