"""Softmax cross-entropy, with the signatures of `tf.nn`."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops.python.nn.cross_entropy import ops
from tf_ops.python.runtime import devices
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.errors import ArgumentError
from tf_ops.python.runtime.ranges import FRACTION, Range

_CAP = Range(lambda x: x >= 1e-37, "positive, and at least 1e-37")
_Z_LOSS = Range(lambda x: 0 <= x < math.inf, "zero or positive, and finite")


def softmax_cross_entropy_with_logits(
    labels: Any,
    logits: Any,
    axis: int = -1,
    name: str | None = None,
    *,
    label_smoothing: Any = 0.0,
    class_weights: Any = None,
    soft_cap: Any = None,
    z_loss: Any = 0.0,
) -> tf.Tensor:
    """Like `tf.nn.softmax_cross_entropy_with_logits`.

    targets = class_weights * ((1 - label_smoothing) * labels + label_smoothing / classes)
    loss = -sum(targets * log_softmax(logits), axis)

    A class whose target is zero adds nothing, so a logit of -inf can mask it. The gradient is the
    true derivative also where the labels do not sum to 1.

    Args:
        labels: Of the logits' shape, or broadcasting to it.
        logits: Of any rank from 1.
        axis: The axis of the classes.
        name: A name for the op.
        label_smoothing: The share of each label that is spread evenly over all classes.
        class_weights: One per class. No gradient flows to them, nor to the other options.
        soft_cap: If given, the logits first become `soft_cap * tanh(logits / soft_cap)`.
        z_loss: Adds `z_loss * logsumexp(logits) ** 2` to each example's loss.

    Returns:
        The losses, of the logits' shape without `axis`, in the logits' dtype.
    """
    with tf.name_scope(name or "softmax_cross_entropy_with_logits"):
        logits = tf.convert_to_tensor(logits)
        labels = tf.convert_to_tensor(labels, dtype_hint=compute_dtype(logits.dtype))
        if labels.dtype != logits.dtype:
            labels = tf.cast(labels, compute_dtype(logits.dtype))
        if _may_need_broadcast(labels.shape, logits.shape):
            labels = tf.broadcast_to(labels, tf.shape(logits))
        labels, logits = move_to_end(labels, axis), move_to_end(logits, axis)
        arguments = options(logits.dtype, None, label_smoothing, class_weights, soft_cap, z_loss)
        return _loss(logits, labels, arguments)


def sparse_softmax_cross_entropy_with_logits(
    labels: Any,
    logits: Any,
    name: str | None = None,
    *,
    ignore_index: int | None = None,
    label_smoothing: Any = 0.0,
    class_weights: Any = None,
    soft_cap: Any = None,
    z_loss: Any = 0.0,
) -> tf.Tensor:
    """Like `tf.nn.sparse_softmax_cross_entropy_with_logits`.

    This is `softmax_cross_entropy_with_logits` for one-hot labels, without making them.

    Args:
        labels: Integers in `[0, classes)`, of the logits' shape without its last axis. One outside
            raises on the CPU. On a GPU and under XLA it gives a loss of NaN, and no gradient.
        logits: Of any rank from 1, with the classes last.
        name: A name for the op.
        ignore_index: A label whose examples get a loss and a gradient of zero.
        label_smoothing: The share of each label that is spread evenly over all classes.
        class_weights: One per class. No gradient flows to them, nor to the other options.
        soft_cap: If given, the logits first become `soft_cap * tanh(logits / soft_cap)`.
        z_loss: Adds `z_loss * logsumexp(logits) ** 2` to each example's loss.

    Returns:
        The losses, of the labels' shape, in the logits' dtype.
    """
    with tf.name_scope(name or "sparse_softmax_cross_entropy_with_logits"):
        logits = tf.convert_to_tensor(logits)
        arguments = options(
            logits.dtype, ignore_index, label_smoothing, class_weights, soft_cap, z_loss
        )
        return _loss(logits, integer_labels(labels), arguments)


def _loss(logits: tf.Tensor, labels: tf.Tensor, arguments: dict[str, Any]) -> tf.Tensor:
    op = ops.cross_entropy_v2
    if all(arguments[name].shape.num_elements() == 0 for name in ("soft_cap", "z_loss")):
        op = ops.cross_entropy  # It is spared the search for the predicted class.
        arguments = {k: v for k, v in arguments.items() if k not in ("soft_cap", "z_loss")}
    return tf.cast(run(op, logits=logits, labels=labels, **arguments)[0], logits.dtype)


def run(op: Callable[..., Any], **arguments: Any) -> Any:
    try:
        return devices.run(op, None, **arguments)
    except tf.errors.InvalidArgumentError as error:  # For shapes, `tf.nn` raises a ValueError.
        raise ArgumentError.saying(error.message) from None


def options(
    dtype: tf.DType,
    ignore_index: int | None = None,
    label_smoothing: Any = 0.0,
    class_weights: Any = None,
    soft_cap: Any = None,
    z_loss: Any = 0.0,
) -> dict[str, Any]:
    """The options as the ops take them, for logits of `dtype`."""
    dtype = compute_dtype(dtype)
    FRACTION.check("label_smoothing", label_smoothing)
    _CAP.check("soft_cap", soft_cap)
    if isinstance(soft_cap, numbers.Real) and float(soft_cap) > float(dtype.max):
        soft_cap = None
    _Z_LOSS.check("z_loss", z_loss)

    def tensor(value: Any) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)

    def number(value: Any, neutral: float | None) -> tf.Tensor:
        if value is None or (isinstance(value, numbers.Real) and value == neutral):
            return tensor([])
        return tf.reshape(tensor(value), [-1])

    return {
        "class_weights": tensor([] if class_weights is None else class_weights),
        "label_smoothing": number(label_smoothing, 0),
        "soft_cap": number(soft_cap, None),
        "z_loss": number(z_loss, 0),
        "ignore_index": [] if ignore_index is None else [int(ignore_index)],
    }


def integer_labels(labels: Any) -> tf.Tensor:
    labels = tf.convert_to_tensor(labels, dtype_hint=tf.int64)
    if not labels.dtype.is_integer:
        raise TypeError(f"`labels` must be integers, but have dtype {labels.dtype.name}.")
    return labels if labels.dtype == tf.int32 else tf.cast(labels, tf.int64)


def move_to_end(x: tf.Tensor, axis: int) -> tf.Tensor:
    rank = x.shape.rank
    if rank is not None and not -rank <= axis < max(rank, 1) and axis != -1:
        raise ValueError(f"`axis` is {axis}, but the shape is {x.shape}.")
    if axis == -1 or (rank is not None and axis == rank - 1):
        return x
    if rank is not None:
        return tf.transpose(x, [*(d for d in range(rank) if d != axis % rank), axis % rank])
    axes, position = tf.range(tf.rank(x)), axis % tf.rank(x)
    return tf.transpose(x, tf.concat([axes[:position], axes[position + 1 :], [position]], 0))


def _may_need_broadcast(labels: tf.TensorShape, logits: tf.TensorShape) -> bool:
    """False also for shapes that cannot fit, which the op then names in its error."""
    if labels.rank is None or logits.rank is None:
        return True
    pairs = list(zip(reversed(labels.as_list()), reversed(logits.as_list()), strict=False))
    if labels.rank > logits.rank or any(a not in (1, b) and None not in (a, b) for a, b in pairs):
        return False
    return not labels.is_fully_defined() or labels != logits
