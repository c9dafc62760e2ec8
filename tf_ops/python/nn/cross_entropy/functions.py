"""Softmax cross-entropy, with the signatures of `tf.nn`."""

import tensorflow as tf

from tf_ops.python.nn.cross_entropy import ops
from tf_ops.python.nn.cross_entropy.options import LossOptions
from tf_ops.python.runtime.dtypes import as_ids, compute_dtype
from tf_ops.python.runtime.types import Scalar, TensorLike


def softmax_cross_entropy_with_logits(
    labels: TensorLike,
    logits: TensorLike,
    axis: int = -1,
    name: str | None = None,
    *,
    label_smoothing: Scalar = 0.0,
    class_weights: TensorLike | None = None,
    soft_cap: Scalar | None = None,
    z_loss: Scalar = 0.0,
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
        options = LossOptions.of(
            logits.dtype,
            label_smoothing=label_smoothing,
            class_weights=class_weights,
            soft_cap=soft_cap,
            z_loss=z_loss,
        )
        return _loss(logits, labels, options)


def sparse_softmax_cross_entropy_with_logits(
    labels: TensorLike,
    logits: TensorLike,
    name: str | None = None,
    *,
    ignore_index: int | None = None,
    label_smoothing: Scalar = 0.0,
    class_weights: TensorLike | None = None,
    soft_cap: Scalar | None = None,
    z_loss: Scalar = 0.0,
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
        options = LossOptions.of(
            logits.dtype,
            ignore_index=ignore_index,
            label_smoothing=label_smoothing,
            class_weights=class_weights,
            soft_cap=soft_cap,
            z_loss=z_loss,
        )
        return _loss(logits, integer_labels(labels), options)


def _loss(logits: tf.Tensor, labels: tf.Tensor, options: LossOptions) -> tf.Tensor:
    # The first version is spared the search for the predicted class.
    op = ops.cross_entropy_v2 if options.needs_v2 else ops.cross_entropy
    return tf.cast(options.run(op, options.needs_v2, logits=logits, labels=labels)[0], logits.dtype)


def integer_labels(labels: TensorLike) -> tf.Tensor:
    labels = as_ids(labels)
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
