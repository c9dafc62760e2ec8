"""The gradients of the cross-entropy ops. Only the first by the logits is a kernel of ours."""

from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.cross_entropy import ops
from tf_ops.python.nn.cross_entropy.by_stock import capped, class_weights_or_one
from tf_ops.python.nn.cross_entropy.options import LossOptions


def _label_weights(options: LossOptions) -> tf.Tensor:
    """The derivative of each class's target by its label."""
    return class_weights_or_one(options.class_weights) * (
        1 - tf.reduce_sum(options.label_smoothing)
    )


def _through_softmax(logits: tf.Tensor, grad: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns softmax(logits), and `grad` less its mean under that softmax."""
    softmax = tf.nn.softmax(tf.cast(logits, grad.dtype))
    return softmax, grad - tf.reduce_sum(softmax * grad, -1, keepdims=True)


def _wants_label_gradient(op: tf.Operation) -> bool:
    return op.inputs[1].dtype.is_floating and not private_tf.skips_input(op, 1)


class _Call:
    """One of the ops with options. Its methods give gradients by the names of the op's inputs."""

    def __init__(self, op: tf.Operation) -> None:
        names = [name for name, _ in private_tf.op_inputs(op.type)]
        self.op, self._inputs = op, dict(zip(names, op.inputs, strict=True))
        self.logits, self.labels = self._inputs["logits"], self._inputs["labels"]
        self.stats = self._inputs["stats"] if "stats" in names else op.outputs[1]
        self.weights = self._inputs["class_weights"]
        off = None if "soft_cap" in names else tf.zeros([0], self.weights.dtype)
        self.options = LossOptions(
            class_weights=self.weights,
            label_smoothing=self._inputs["label_smoothing"],
            soft_cap=self._inputs.get("soft_cap", off),
            z_loss=self._inputs.get("z_loss", off),
            ignore_index=op.get_attr("ignore_index"),
        )

    def in_order(self, grads: dict[str, tf.Tensor | None]) -> list[tf.Tensor | None]:
        """One for each of the op's inputs."""
        return list(map(grads.get, self._inputs))

    def of_loss(self, upstream: tf.Tensor) -> dict[str, tf.Tensor | None]:
        upstream = tf.convert_to_tensor(upstream)  # After a gather, it comes as slices.
        by_labels = None
        if _wants_label_gradient(self.op):
            by_labels = self._to_labels(upstream, tf.nn.log_softmax(self._capped()[0]))
        return {"logits": self._grad(upstream), "labels": by_labels}

    def of_grad(self, grad: tf.Tensor) -> dict[str, tf.Tensor | None]:
        """Given that of the op's gradient output. They include what flows through the stats."""
        upstream = self._inputs["upstream"]
        grad = tf.cast(tf.convert_to_tensor(grad), upstream.dtype)
        unit = tf.cast(self._grad(tf.ones_like(upstream)), grad.dtype)
        logits, slope, log_slope_rate = self._capped()
        softmax, centered = _through_softmax(logits, grad * slope)
        z_rate = 2 * tf.reduce_sum(self.options.z_loss)
        share = self._mass() + tf.math.multiply_no_nan(
            tf.reduce_logsumexp(logits, -1, True), z_rate
        )
        by_capped = softmax * (share * centered + z_rate * (grad * slope - centered))
        by_logits = by_capped * slope + grad * unit * log_slope_rate
        scale = upstream
        for ignored in self.options.ignore_index:
            scale *= tf.cast(tf.not_equal(tf.cast(self.labels, tf.int64), ignored), scale.dtype)
        by_logits = tf.math.multiply_no_nan(by_logits, scale[..., None])
        return {
            "logits": tf.cast(by_logits, self.logits.dtype),
            "labels": self._to_labels(upstream, centered)
            if _wants_label_gradient(self.op)
            else None,
            "upstream": tf.reduce_sum(grad * unit, -1),
        }

    def _grad(self, upstream: tf.Tensor) -> tf.Tensor:
        is_v2 = "soft_cap" in self._inputs
        inputs = {"logits": self.logits, "labels": self.labels, "stats": self.stats}
        op = ops.cross_entropy_grad_v2 if is_v2 else ops.cross_entropy_grad
        return op(**inputs, upstream=upstream, **self.options.arguments(is_v2))

    def _mass(self) -> tf.Tensor:
        """The sum of the targets: the stats' value, with its derivative by the labels."""
        mass = tf.cast(tf.stop_gradient(self.stats)[..., 1:], self.weights.dtype)
        if not self.labels.dtype.is_floating:
            return mass
        labels = tf.cast(self.labels, mass.dtype)
        varying = tf.reduce_sum(labels * _label_weights(self.options), -1, True)
        return mass + (varying - tf.stop_gradient(varying))

    def _to_labels(self, upstream: tf.Tensor, per_class: tf.Tensor) -> tf.Tensor:
        by_labels = -upstream[..., None] * _label_weights(self.options) * per_class
        return tf.cast(by_labels, self.labels.dtype)

    def _capped(self) -> tuple[Any, Any, Any]:
        return capped(tf.cast(self.logits, self.weights.dtype), self.options.soft_cap)


@tf.RegisterGradient("TfOps>CrossEntropy")
@tf.RegisterGradient("TfOps>CrossEntropyV2")
def _cross_entropy(op: tf.Operation, upstream: tf.Tensor, *_: object) -> list[tf.Tensor | None]:
    call = _Call(op)
    return call.in_order(call.of_loss(upstream))


@tf.RegisterGradient("TfOps>CrossEntropyGrad")
@tf.RegisterGradient("TfOps>CrossEntropyGradV2")
def _cross_entropy_grad(op: tf.Operation, grad: tf.Tensor) -> list[tf.Tensor | None]:
    call = _Call(op)
    return call.in_order(call.of_grad(grad))


@tf.RegisterGradient("TfOps>CrossEntropyAndGrad")
def _cross_entropy_and_grad(op: tf.Operation, *grads: tf.Tensor) -> list[tf.Tensor | None]:
    call = _Call(op)
    total = call.of_grad(grads[-1])
    for name, grad in call.of_loss(grads[0]).items():
        total[name] = None if grad is None else grad + total[name]
    return call.in_order(total)


@tf.RegisterGradient("TfOps>SoftmaxCrossEntropyWithLogits")
@tf.RegisterGradient("TfOps>SparseSoftmaxCrossEntropyWithLogits")
def _stock_signature(
    op: tf.Operation, by_loss: tf.Tensor, by_backprop: tf.Tensor
) -> list[tf.Tensor | None]:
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
