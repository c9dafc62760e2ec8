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
