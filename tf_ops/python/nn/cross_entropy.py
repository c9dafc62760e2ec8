"""Softmax cross-entropy, with the signatures of `tf.nn`."""

import numbers
from typing import Any

import tensorflow as tf

from tf_ops.python import gen_nn_ops
from tf_ops.python.runtime import devices
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.errors import ArgumentError


def softmax_cross_entropy_with_logits(
    labels: Any,
    logits: Any,
    axis: int = -1,
    name: str | None = None,
    *,
    label_smoothing: Any = 0.0,
    class_weights: Any = None,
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
        class_weights: One per class. No gradient flows to them, nor to `label_smoothing`.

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
        loss, _ = forward(
            logits, labels, **options(logits.dtype, None, label_smoothing, class_weights)
        )
        return tf.cast(loss, logits.dtype)


def sparse_softmax_cross_entropy_with_logits(
    labels: Any,
    logits: Any,
    name: str | None = None,
    *,
    ignore_index: int | None = None,
    label_smoothing: Any = 0.0,
    class_weights: Any = None,
) -> tf.Tensor:
    """Like `tf.nn.sparse_softmax_cross_entropy_with_logits`.

    This is `softmax_cross_entropy_with_logits` for one-hot labels, without making them.

    Args:
        labels: Integers in `[0, classes)`, of the logits' shape without its last axis. One outside
            raises on the CPU, and gives NaN on a GPU and under XLA.
        logits: Of any rank from 1, with the classes last.
        name: A name for the op.
        ignore_index: A label whose examples get a loss and a gradient of zero.
        label_smoothing: The share of each label that is spread evenly over all classes.
        class_weights: One per class. No gradient flows to them, nor to `label_smoothing`.

    Returns:
        The losses, of the labels' shape, in the logits' dtype.
    """
    with tf.name_scope(name or "sparse_softmax_cross_entropy_with_logits"):
        logits = tf.convert_to_tensor(logits)
        arguments = options(logits.dtype, ignore_index, label_smoothing, class_weights)
        loss, _ = forward(logits, integer_labels(labels), **arguments)
        return tf.cast(loss, logits.dtype)


def forward(logits: tf.Tensor, labels: tf.Tensor, **arguments: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """The loss and the stats."""
    try:
        return devices.run(
            gen_nn_ops.cross_entropy, None, logits=logits, labels=labels, **arguments
        )
    except tf.errors.InvalidArgumentError as error:  # For shapes, `tf.nn` raises a ValueError.
        raise ArgumentError.saying(error.message) from None


def options(
    dtype: tf.DType, ignore_index: int | None, label_smoothing: Any, class_weights: Any
) -> dict[str, Any]:
    """The options as the ops take them, for logits of `dtype`."""
    dtype = compute_dtype(dtype)
    is_number = isinstance(label_smoothing, numbers.Real)
    if is_number and not 0 <= label_smoothing <= 1:
        raise ValueError(f"`label_smoothing` must be between 0 and 1, but is {label_smoothing}.")

    def tensor(value: Any) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)

    return {
        "class_weights": tensor([] if class_weights is None else class_weights),
        "label_smoothing": tensor([])
        if is_number and not label_smoothing
        else tf.reshape(tensor(label_smoothing), [-1]),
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
