"""The op IdMapFind in TensorFlow's own ops, for exports and XLA. See kernels/id_map/index.h."""

from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python.nn.id_map.layout import PADDING_ROW, STATE_SHIFT, WRITTEN


def find(
    records: tf.Tensor, index: tf.Tensor, ids: tf.Tensor, padding_id: Sequence[int], **_: tf.Tensor
) -> tf.Tensor:
    """It takes the variables' handles, or their values."""
    records, index, flat = _value(records), _value(index), tf.reshape(ids, [-1])
    hashes = _hash(flat)
    high, low = _shifted(hashes, 32), hashes & 0xFFFFFFFF
    numbers = _shifted(tf.stack([high, low], 1) * tf.shape(index, tf.int64)[0], 32)
    buckets = tf.reshape(tf.bitcast(tf.gather(index, numbers), tf.int32), [-1, 2, 2, 8])
    tags, rows = (tf.reshape(buckets[:, :, part], [-1, 16]) for part in (0, 1))
    rows = tf.where(tf.equal(tags, tf.cast(high ^ low, tf.int32)[:, None]), rows, 0)
    words = tf.reshape(records, [-1])
    is_own = tf.equal(tf.gather(words, 2 * tf.cast(rows, tf.int64)), flat[:, None])
    found = tf.cast(tf.reduce_max(tf.where(is_own, rows, 0), 1), tf.int64)
    is_readable = _shifted(tf.gather(words, 2 * found + 1), STATE_SHIFT) >= WRITTEN
    found *= tf.cast(is_readable, tf.int64)
    for padding in padding_id:
        found = tf.where(tf.equal(flat, _int64(padding)), _int64(PADDING_ROW), found)
    return tf.reshape(found, tf.shape(ids))


def _value(array: tf.Tensor) -> tf.Tensor:
    """A gather from the handle would make every later read of the variable copy it."""
    if array.dtype != tf.resource:
        return array
    return tf.raw_ops.ReadVariableOp(resource=array, dtype=tf.int64)


def _hash(x: tf.Tensor) -> tf.Tensor:
    x = (x ^ _shifted(x, 30)) * _int64(0xBF58476D1CE4E5B9 - 2**64)
    x = (x ^ _shifted(x, 27)) * _int64(0x94D049BB133111EB - 2**64)
    return x ^ _shifted(x, 31)


def _shifted(x: tf.Tensor, bits: int) -> tf.Tensor:
    """To the right, as if it had no sign."""
    return tf.bitwise.right_shift(x, _int64(bits)) & _int64(2 ** (64 - bits) - 1)


def _int64(value: int) -> tf.Tensor:
    return tf.constant(value, tf.int64)
