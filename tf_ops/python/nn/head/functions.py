"""The output layer with the loss, or with the label's rank, as one function."""

from collections.abc import Collection
from typing import Any

import tensorflow as tf

from tf_ops.python.nn import raw_ids
from tf_ops.python.nn.chunks import Size, sizes_of
from tf_ops.python.nn.cross_entropy.functions import integer_labels
from tf_ops.python.nn.cross_entropy.options import LossOptions
from tf_ops.python.nn.head.head import Head
from tf_ops.python.nn.rows import padded_with
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.types import AnyTensor, Scalar, TensorLike


def linear_cross_entropy(
    features: TensorLike,
    kernel: TensorLike,
    labels: TensorLike,
    bias: TensorLike | None = None,
    *,
    transpose_kernel: bool = False,
    ignore_index: int | None = None,
    label_smoothing: Scalar = 0.0,
    class_weights: TensorLike | None = None,
    chunk_size: int | None = None,
    name: str | None = None,
    reduction: str | None = None,
    sample_weight: TensorLike | None = None,
    soft_cap: Scalar | None = None,
    z_loss: Scalar = 0.0,
    return_accuracy: bool = False,
) -> Any:
    """The sparse cross-entropy of `features @ kernel + bias`, without ever holding all the logits.

    An example that is ignored, or whose weight is zero, takes part in no matrix product.

    Give a `reduction` to train. The gradients that a `tf.GradientTape` in the same function
    watches for are then formed with the loss, which saves one matrix product of four. They have no
    derivative of their own. float16 keeps the fourth product, so that loss scaling protects it.

    Args:
        features: Of shape `[..., width]`.
        kernel: Of shape `[width, classes]`.
        labels: Integers, of shape `[...]`.
        bias: Of shape `[classes]`, or None.
        transpose_kernel: Whether the kernel is `[classes, width]`, as an embedding table is.
        ignore_index: As in `sparse_softmax_cross_entropy_with_logits`.
        label_smoothing: Likewise.
        class_weights: Likewise.
        chunk_size: Examples at a time. By default 21 million logits' worth, or on a GPU 134
            million, and at most 2,048; or half the kernel's width, if that is more. A batch not
            much larger stays whole. On a CPU, a narrow kernel without further options needs no
            chunks, unless this is given.
        name: A name for the ops.
        reduction: None for each example's weighted loss, "sum" for their sum, or "mean" for that
            sum over the sum of the weights. Ignored examples have no weight. With none, it is 0.
        sample_weight: Numbers or a mask, which broadcast to the labels. No gradient flows to them.
        soft_cap: As in `sparse_softmax_cross_entropy_with_logits`.
        z_loss: Likewise.
        return_accuracy: Whether to return `(loss, accuracy)`. An example counts as 1 if its label
            is the first class with the largest logit. With a `reduction`, the accuracy is the
            weighted mean of those, and otherwise they are returned, with 0 for a dropped example.

    Returns:
        The loss, in at least float32. Without a `reduction` it has the labels' shape.
    """
    if reduction not in (None, "sum", "mean"):
        raise ValueError(f'`reduction` must be None, "sum" or "mean", but is {reduction!r}.')
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"`chunk_size` must be positive, but is {chunk_size}.")
    with tf.name_scope(name or "linear_cross_entropy"):
        features, labels = tf.convert_to_tensor(features), integer_labels(labels)
        weights = _weights(labels, sample_weight, ignore_index, compute_dtype(features.dtype))
        keep = None if ignore_index is None and sample_weight is None else tf.not_equal(weights, 0)
        options = LossOptions.of(
            features.dtype,
            label_smoothing=label_smoothing,
            class_weights=class_weights,
            soft_cap=soft_cap,
            z_loss=z_loss,
        )
        given = features, kernel, bias, labels, keep, transpose_kernel, options
        head = make_head(*given, chunk_size, ["hit"] if return_accuracy else [])
        shares = tf.math.divide_no_nan(weights, tf.reduce_sum(weights))

        def like_labels(x: tf.Tensor) -> tf.Tensor:
            x = tf.reshape(x, tf.shape(labels))
            x.set_shape(labels.shape)  # Forward mode fails on `ensure_shape` in a graph.
            return x

        if reduction is None:
            loss, scores = head.losses()
            loss = like_labels(loss if sample_weight is None else loss * weights)
        else:
            scale = None if features.dtype == tf.float16 else 1
            loss, scores = head.total(shares if reduction == "mean" else weights, scale)
        if not return_accuracy:
            return loss
        hits = tf.cast(scores["hit"], loss.dtype)
        return loss, like_labels(hits) if reduction is None else tf.reduce_sum(hits * shares)


def label_rank(
    features: TensorLike,
    kernel: TensorLike,
    labels: TensorLike,
    bias: TensorLike | None = None,
    *,
    transpose_kernel: bool = False,
    exclude: AnyTensor | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """For each example, how many other logits are not below its label's.

    The logits are `features @ kernel + bias`, and it never holds all of them.
    A label is among the best k if its rank is below k. Ties count
    against it, and a NaN is below every number, so a model that has collapsed never looks perfect.

    Args:
        features: Of shape `[..., width]`.
        kernel: Of shape `[width, classes]`.
        labels: Integers, of shape `[...]`.
        bias: Of shape `[classes]`, or None.
        transpose_kernel: Whether the kernel is `[classes, width]`, as an embedding table is.
        exclude: For each example the classes that do not count, such as the items that a user has
            seen. They are ragged, or padded with -1. The label may be among them.
        name: A name for the ops.

    Returns:
        Integers in the shape of the labels, which are 0 for the best. Under XLA, a label out of
        range ranks behind all classes.
    """
    with tf.name_scope(name or "label_rank"):
        features, labels = tf.convert_to_tensor(features), integer_labels(labels)
        given = (
            features,
            kernel,
            bias,
            labels,
            None,
            transpose_kernel,
            LossOptions.of(features.dtype),
        )
        head = make_head(*given, function="label_rank")
        if exclude is not None:
            exclude = padded_with(tf.cast(head.labels, tf.int64), _a_list_for_each(exclude))
        ranks = tf.reshape(head.ranks(exclude), tf.shape(labels))
        ranks.set_shape(labels.shape)
        return ranks


def _a_list_for_each(classes: AnyTensor) -> tf.Tensor | tf.RaggedTensor:
    """With the axes of the examples joined."""
    classes = raw_ids.as_lists(classes)
    if not classes.dtype.is_integer or classes.shape.rank == 0:
        raise ValueError(
            f"`exclude` must hold lists of integers, not {classes.dtype.name} of {classes.shape}."
        )
    classes = tf.cast(classes, tf.int64)
    if isinstance(classes, tf.RaggedTensor):
        return classes.merge_dims(0, -2) if (classes.shape.rank or 2) > 2 else classes
    shape = tf.shape(classes)
    return (
        classes
        if classes.shape.rank == 2
        else tf.reshape(classes, [tf.reduce_prod(shape[:-1]), shape[-1]])
    )


def make_head(
    features: tf.Tensor,
    kernel: TensorLike,
    bias: TensorLike,
    labels: tf.Tensor,
    keep: tf.Tensor | None,
    transposed: bool,
    options: LossOptions,
    chunk_size: int | None = None,
    scores: Collection[str] = (),
    function: str = "linear_cross_entropy",
) -> Head:
    """Checks the arguments, and flattens the examples. `keep` is flat already."""
    kernel = _as(kernel, features.dtype)
    if kernel.shape.rank not in (2, None):
        raise ValueError(f"`kernel` must be a matrix, but has shape {kernel.shape}.")
    inputs = {"kernel": _of_rank(kernel, 2)}
    shape, order = inputs["kernel"].shape, -1 if transposed else 1
    expected = [
        ("features", features.shape, labels.shape.concatenate(shape.as_list()[::order][:1]))
    ]
    if bias is not None:
        inputs["bias"] = _of_rank(_as(bias, features.dtype), 1)
        expected.append(("bias", inputs["bias"].shape, shape.as_list()[::order][1:]))
    for argument, given, wanted in expected:
        if not given.is_compatible_with(wanted):
            raise ValueError(
                f"`{argument}` has shape {given}, but `labels` {labels.shape} and `kernel` "
                f"{shape} need {tf.TensorShape(wanted)}."
            )
    width, classes = sizes_of(inputs["kernel"])[::order]
    with tf.control_dependencies(_check(function, features, labels, width, classes, keep)):
        inputs["features"] = tf.reshape(features, [-1, width])
        labels = tf.reshape(labels, [-1])
    return Head(inputs, labels, keep, transposed, options, chunk_size, scores)


def _weights(
    labels: tf.Tensor, sample_weight: TensorLike, ignore_index: int | None, dtype: tf.DType
) -> tf.Tensor:
    """Each example's, as a vector."""
    weights = tf.ones_like(labels, dtype)
    if sample_weight is not None:
        given = tf.stop_gradient(_as(sample_weight, dtype))
        if not _may_broadcast(given.shape, labels.shape):
            raise ValueError(
                f"`sample_weight` has shape {given.shape}, which does not broadcast to that of "
                f"`labels`, {labels.shape}."
            )
        weights = tf.broadcast_to(given, tf.shape(labels))
    if ignore_index is not None:
        weights = tf.where(
            tf.equal(tf.cast(labels, tf.int64), ignore_index), tf.zeros([], dtype), weights
        )
    return tf.reshape(weights, [-1])


def _may_broadcast(given: tf.TensorShape, target: tf.TensorShape) -> bool:
    if given.rank is None or target.rank is None:
        return True
    pairs = zip(reversed(given.as_list()), reversed(target.as_list()), strict=False)
    return given.rank <= target.rank and all(a in (1, b) or None in (a, b) for a, b in pairs)


def _as(weight: TensorLike, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(weight, dtype_hint=dtype), dtype)


def _of_rank(x: tf.Tensor, rank: int) -> tf.Tensor:
    return tf.ensure_shape(x, [None] * rank) if x.shape.rank is None else x


def _check(
    function: str,
    features: tf.Tensor,
    labels: tf.Tensor,
    width: Size,
    classes: Size,
    keep: tf.Tensor | None,
) -> list[Any]:
    """What the op would report by positions within a chunk, or could not see."""
    flat = tf.reshape(labels, [-1])
    bad = (flat < 0) | (flat >= tf.cast(classes, flat.dtype))
    if keep is not None:
        bad &= keep
    flags, values = (tf.pad(x, [[0, 1]]) for x in (tf.cast(bad, tf.int32), flat))
    first = tf.argmax(flags)
    message = [
        f"{function}: this label is outside",
        *([f"[0, {classes}):"] if isinstance(classes, int) else ["this many classes:", classes]),
        tf.gather(values, first),
        "at the flat position",
        first,
    ]
    shapes = tf.shape(features)[:-1], tf.shape(labels)
    return [
        tf.debugging.Assert(~tf.reduce_any(bad), message),
        tf.debugging.Assert(
            tf.reduce_all(tf.equal(*shapes)),
            ["features and labels differ in their examples:", *shapes],
        ),
        tf.debugging.Assert(
            tf.equal(tf.shape(features)[-1], width),
            ["features and kernel differ in their width:", tf.shape(features)[-1], width],
        ),
    ]
