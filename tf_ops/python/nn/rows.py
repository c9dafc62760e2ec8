"""One value for each row of a tensor."""

import tensorflow as tf


def beside(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """With axes of size 1 at the end, so that one value goes with each row."""
    if values.shape.rank is not None and rows.shape.rank is not None:
        return values[(..., *[None] * (rows.shape.rank - values.shape.rank))]
    ones = tf.ones([tf.rank(rows) - tf.rank(values)], tf.int32)
    return tf.reshape(values, tf.concat([tf.shape(values), ones], 0))


def zero_unless(flags: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Unlike a product, it also hides NaN."""
    kept = tf.where(beside(flags, rows), rows, tf.zeros([], rows.dtype))
    kept.set_shape(rows.shape)
    return kept


def padded_with(fillers: tf.Tensor, lists: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    """A matrix with a row for each filler. Ragged rows are filled up with theirs."""
    if lists.shape.rank not in (2, None) or not lists.shape[:1].is_compatible_with(fillers.shape):
        raise ValueError(
            f"`exclude` must have a list for each of the {fillers.shape[0]} examples, but has "
            f"shape {lists.shape}."
        )
    if not isinstance(lists, tf.RaggedTensor):
        return tf.ensure_shape(lists, [None, None])
    dense = lists.to_tensor()
    is_given = tf.sequence_mask(lists.row_lengths(), tf.shape(dense)[1])
    return tf.where(is_given, dense, fillers[:, None])
