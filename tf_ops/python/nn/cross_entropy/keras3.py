"""The twins of Keras 3's cross-entropy losses. Reductions, weights and masks are stock's."""

import functools
import warnings
from typing import Any

import keras
import tensorflow as tf
from keras import losses as stock

from tf_ops.python.compat import private_keras
from tf_ops.python.nn.cross_entropy.functions import (
    move_to_end,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from tf_ops.python.runtime import warn
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import FRACTION
from tf_ops.python.runtime.twins import twin_of
from tf_ops.python.runtime.types import Config, TensorLike


def _logits(y_pred: tf.Tensor, from_logits: bool) -> tf.Tensor | None:
    """The logits, if they are given or the softmax that hides them is in sight."""
    hidden = private_keras.logits_behind(y_pred)
    if hidden is None and tf.is_symbolic_tensor(y_pred) and y_pred.op.type == "Softmax":
        hidden = y_pred.op.inputs[0]
    if hidden is not None and from_logits:
        warnings.warn(
            "The loss has `from_logits=True`, but its input comes from a softmax.", stacklevel=2
        )
    return hidden if hidden is not None else y_pred if from_logits else None


def _clipped_log(probabilities: tf.Tensor) -> tf.Tensor:
    epsilon = keras.config.epsilon()
    return tf.math.log(tf.clip_by_value(probabilities, epsilon, 1 - epsilon))


_EXACT_IN_FLOAT32 = 2**24


class _ExactCounts(stock.Loss):
    """Stock casts labels, and counts of examples, to the loss's dtype, which may not hold them."""

    def _label_dtype(self, y_pred: TensorLike) -> str:
        return self.dtype

    def __call__(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike | None = None
    ) -> tf.Tensor:
        label_dtype = self._label_dtype(y_pred)
        if label_dtype == self.dtype and self.dtype in ("float32", "float64"):
            return super().__call__(y_true, y_pred, sample_weight)
        masks = [private_keras.mask_of(y_pred)]
        with keras.name_scope(self.name):
            losses = self.call(_to_tensors(y_true, label_dtype), _to_tensors(y_pred, self.dtype))
            masks = [mask for mask in (*masks, private_keras.mask_of(losses)) if mask is not None]
            mask = functools.reduce(tf.logical_and, masks) if masks else None
            wide = tf.cast(losses, compute_dtype(self.dtype))
            loss = private_keras.reduce_losses(wide, sample_weight, mask, self.reduction)
            return tf.cast(loss, self.dtype)


def _to_tensors(values: Any, dtype: str) -> Any:
    return keras.tree.map_structure(lambda x: keras.ops.convert_to_tensor(x, dtype), values)


@register
@twin_of(stock.CategoricalCrossentropy)
class CategoricalCrossentropy(stock.CategoricalCrossentropy, _ExactCounts):
    """`keras.losses.CategoricalCrossentropy`, fused."""

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        y_true, y_pred = map(tf.convert_to_tensor, (y_true, y_pred))
        if None not in (y_true.shape.rank, y_pred.shape.rank):
            y_true, y_pred = private_keras.to_same_rank(y_true, y_pred)
        if not y_true.shape.is_compatible_with(y_pred.shape):
            raise ValueError(f"`y_true` has shape {y_true.shape}, but `y_pred` has {y_pred.shape}.")
        logits = _logits(y_pred, self.from_logits)
        if logits is not None:
            return softmax_cross_entropy_with_logits(
                y_true, logits, self.axis, label_smoothing=self.label_smoothing
            )
        warn.once(
            self,
            "The loss receives probabilities without the softmax that made them, so Keras's own "
            "code computes it. For tf_ops' kernel, pass logits and set `from_logits=True`.",
        )
        return super().call(y_true, y_pred)


@register
@twin_of(stock.SparseCategoricalCrossentropy)
class SparseCategoricalCrossentropy(stock.SparseCategoricalCrossentropy, _ExactCounts):
    """`keras.losses.SparseCategoricalCrossentropy`, fused."""

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: int | None = None,
        reduction: str | None = "sum_over_batch_size",
        axis: int = -1,
        label_smoothing: float = 0.0,
        name: str = "sparse_categorical_crossentropy",
        dtype: Any = None,
    ) -> None:
        FRACTION.check("label_smoothing", label_smoothing)
        # Keras 3.12 has no `label_smoothing` here, so this class keeps it.
        super().__init__(from_logits, ignore_class, reduction, axis, name=name, dtype=dtype)
        self.from_logits, self.ignore_class = from_logits, ignore_class
        self.axis, self.label_smoothing = axis, label_smoothing

    def _label_dtype(self, y_pred: TensorLike) -> str:
        shape = tf.TensorShape(getattr(y_pred, "shape", None))
        classes = shape[self.axis] if shape.rank else None
        if max(classes or 0, abs(self.ignore_class or 0)) > _EXACT_IN_FLOAT32:
            return "float64"
        return compute_dtype(self.dtype).name

    def get_config(self) -> Config:
        return super().get_config() | {"axis": self.axis, "label_smoothing": self.label_smoothing}

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        y_true, y_pred = map(tf.convert_to_tensor, (y_true, y_pred))  # They may be nested lists.
        if y_true.shape.rank == y_pred.shape.rank and y_true.shape[self.axis] == 1:
            y_true = tf.squeeze(y_true, self.axis)
        labels = tf.cast(y_true, tf.int64)
        logits, smoothing = _logits(y_pred, self.from_logits), self.label_smoothing
        losses = sparse_softmax_cross_entropy_with_logits(
            labels,
            move_to_end(_clipped_log(y_pred) if logits is None else logits, self.axis),
            ignore_index=self.ignore_class,
            label_smoothing=smoothing if self.from_logits else 0.0,
        )
        if smoothing and not self.from_logits:  # Stock smooths over clipped probabilities.
            shares = y_pred / tf.reduce_sum(y_pred, self.axis, keepdims=True)
            uniform = -tf.reduce_mean(_clipped_log(shares), self.axis)
            if self.ignore_class is not None:
                uniform = tf.where(
                    tf.equal(labels, self.ignore_class), tf.zeros_like(uniform), uniform
                )
            losses = (1 - smoothing) * losses + smoothing * uniform
        if self.ignore_class is not None:
            private_keras.set_mask(losses, tf.not_equal(labels, self.ignore_class))
        return losses
