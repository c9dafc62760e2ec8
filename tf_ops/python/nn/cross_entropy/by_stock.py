"""The cross-entropy ops in TensorFlow's own ops, for exports."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.nn.rows import zero_unless


def class_weights_or_one(weights: tf.Tensor) -> tf.Tensor:
    """The ops take an empty vector for ones."""
    if weights.shape.num_elements() == 0:
        return tf.ones([1], weights.dtype)
    return tf.concat([weights, tf.ones([1 - tf.minimum(tf.size(weights), 1)], weights.dtype)], 0)


def capped(logits: tf.Tensor, soft_cap: tf.Tensor | None) -> tuple[Any, Any, Any]:
    """The capped logits, their derivative by the logits, and that of its logarithm."""
    if soft_cap is None or soft_cap.shape.num_elements() == 0:
        return logits, 1, 0
    has_cap = tf.size(soft_cap) > 0
    cap = tf.where(has_cap, tf.reduce_sum(soft_cap), 1)
    tanh = tf.where(has_cap, tf.tanh(logits / cap), 0)
    # Under a huge cap the ratio may be flushed to zero.
    return tf.where(tf.equal(tanh, 0), logits, cap * tanh), 1 - tanh * tanh, -2 * tanh / cap


class _Softmax:
    """It takes an op's arguments by name. A label out of range gives a loss of NaN."""

    def __init__(
        self,
        logits: tf.Tensor,
        labels: tf.Tensor,
        class_weights: tf.Tensor,
        label_smoothing: tf.Tensor,
        soft_cap: tf.Tensor | None = None,
        z_loss: tf.Tensor | None = None,
        *,
        ignore_index: Sequence[int],
        **_: object,
    ) -> None:
        self._dtype, wide, classes = logits.dtype, class_weights.dtype, tf.shape(logits)[-1]
        self._counts = self._is_valid = tf.ones(tf.shape(logits)[:-1], tf.bool)
        if labels.dtype.is_integer:
            labels = tf.cast(labels, tf.int64)
            self._is_valid = (labels >= 0) & (labels < tf.cast(classes, tf.int64))
            for ignored in ignore_index:
                self._counts = tf.not_equal(labels, ignored)
            labels = tf.one_hot(labels, classes, dtype=wide)
        smoothing = _number(label_smoothing)
        spread = smoothing / tf.cast(classes, wide)
        self._targets = (1 - smoothing) * tf.cast(labels, wide) + spread
        self._targets *= class_weights_or_one(class_weights)
        self._mass, self._z_loss = tf.reduce_sum(self._targets, -1), _number(z_loss)
        self._logits, self._slope, _ = capped(
            zero_unless(self._counts, tf.cast(logits, wide)), soft_cap
        )
        self._max = tf.stop_gradient(tf.maximum(tf.reduce_max(self._logits, -1), wide.min))
        self._shifted = self._logits - self._max[..., None]
        self._log_sum = tf.math.log(tf.reduce_sum(tf.exp(self._shifted), -1))
        self._z_term = 0 if z_loss is None else self._z_loss * (self._max + self._log_sum)

    def loss(self) -> tf.Tensor:
        is_masked = tf.equal(self._targets, 0) & tf.equal(self._shifted, -math.inf)
        shifted = tf.where(is_masked, tf.zeros_like(self._shifted), self._shifted)
        loss = self._mass * self._log_sum - tf.reduce_sum(self._targets * shifted, -1)
        loss += self._z_term * (self._max + self._log_sum)
        loss = tf.where(self._is_valid, loss, tf.constant(math.nan, loss.dtype))
        return zero_unless(self._counts, loss)

    def stats(self) -> tf.Tensor:
        largest, log_sum, mass = (
            tf.cast(x, tf.float64) for x in (self._max, self._log_sum, self._mass)
        )
        return zero_unless(self._counts, tf.stack([largest + log_sum, mass], -1))

    def predicted(self) -> tf.Tensor:
        return tf.where(self._counts, tf.argmax(self._logits, -1), tf.constant(-1, tf.int64))

    def grad(self, upstream: tf.Tensor) -> tf.Tensor:
        softmax = tf.exp(self._shifted - self._log_sum[..., None])
        unit = ((self._mass + 2 * self._z_term)[..., None] * softmax - self._targets) * self._slope
        grad = zero_unless(self._counts & self._is_valid, upstream[..., None] * unit)
        return tf.cast(grad, self._dtype)


def _number(option: tf.Tensor | None) -> tf.Tensor | float:
    """The ops take a vector of one number, or an empty one for zero."""
    return 0.0 if option is None or option.shape.num_elements() == 0 else tf.reduce_sum(option)


def cross_entropy(**arguments: Any) -> list[tf.Tensor]:
    softmax = _Softmax(**arguments)
    return [softmax.loss(), softmax.stats()]


def cross_entropy_v2(**arguments: Any) -> list[tf.Tensor]:
    softmax = _Softmax(**arguments)
    return [softmax.loss(), softmax.stats(), softmax.predicted()]


def cross_entropy_grad(upstream: tf.Tensor, **arguments: Any) -> tf.Tensor:
    """Of either version. The stats go unused."""
    return _Softmax(**arguments).grad(upstream)


def cross_entropy_and_grad(upstream: tf.Tensor, **arguments: Any) -> list[tf.Tensor]:
    softmax = _Softmax(**arguments)
    return [softmax.loss(), softmax.stats(), softmax.predicted(), softmax.grad(upstream)]
