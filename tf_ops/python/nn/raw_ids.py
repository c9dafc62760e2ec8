"""Raw ids as the map holds them: an integer as it is, and a string as its fingerprint."""

from collections.abc import Callable

import tensorflow as tf

from tf_ops.python.runtime.dtypes import as_ids
from tf_ops.python.runtime.types import AnyTensor, TensorLike
from tf_ops.python.runtime.xla import decline_xla_for

_FINGERPRINTS = 2**63 - 1
_KEEP_VALUES = {"Cast", "ExpandDims", "Identity", "Reshape", "Squeeze", "StridedSlice"}
_EXACT_BELOW = {tf.float16: 2**11, tf.bfloat16: 2**8, tf.float32: 2**24, tf.float64: 2**53}


def check_dtype(dtype: tf.DType, padding_id: int | str | bytes | None = None) -> None:
    if not (dtype.is_integer or dtype == tf.string):
        raise TypeError(
            f"Ids must be integers or strings, but have dtype {dtype.name}, which merges big ids. "
            'Pass them as int64. A Keras model must begin with Input(..., dtype="int64") or '
            '"string", since the default is float32.'
        )
    if padding_id is not None and isinstance(padding_id, int) != dtype.is_integer:
        raise TypeError(f"`padding_id` is {padding_id!r}, but the ids have dtype {dtype.name}.")


def as_tensor(ids: AnyTensor) -> AnyTensor:
    ids = ids if isinstance(ids, tf.RaggedTensor | tf.SparseTensor) else as_ids(ids)
    decline_xla_for(ids)
    return ids


def as_lists(ids: AnyTensor) -> AnyTensor:
    """Python's lists may differ in length."""
    if not isinstance(ids, list | tuple) or all(map(tf.is_tensor, ids)):
        return as_tensor(ids)
    lists = tf.ragged.constant(ids, row_splits_dtype=tf.int64)
    is_empty = not tf.nest.flatten(ids)
    return tf.cast(lists, tf.int64) if is_empty else lists


def as_integers(ids: TensorLike) -> tf.Tensor:
    ids = as_tensor(ids)
    check_dtype(ids.dtype)
    if ids.dtype == tf.string:
        with tf.device("/CPU:0"):
            return tf.strings.to_hash_bucket_fast(ids, _FINGERPRINTS)
    return tf.cast(ids, tf.int64)


def on_values(function: Callable[[tf.Tensor], tf.Tensor], x: AnyTensor) -> AnyTensor:
    """A dense, ragged or sparse tensor with other values in the same places."""
    if isinstance(x, tf.RaggedTensor):
        return x.with_flat_values(function(x.flat_values))
    return x.with_values(function(x.values)) if isinstance(x, tf.SparseTensor) else function(x)


def unless_merged(ids: tf.Tensor) -> tf.Tensor:
    """The same ids, after a check of any floats that a graph has cast them from.

    Keras casts data to the dtype of its `Input`, and float64 to float32 before that.
    """
    source = ids
    while not tf.executing_eagerly() and tf.is_symbolic_tensor(source):
        if source.op.type not in _KEEP_VALUES:
            break
        source = source.op.inputs[0]
        if source.dtype.is_floating:
            exact = _EXACT_BELOW[source.dtype]
            largest = tf.reduce_max(tf.abs(ids))
            problem = (
                f"The ids were {source.dtype.name} before Keras cast them, which merges ids from "
                f"{exact:,} on. Pass the data as int64. The largest id is"
            )
            with tf.control_dependencies([tf.Assert(largest < exact, [problem, largest])]):
                return tf.identity(ids)
    return ids
