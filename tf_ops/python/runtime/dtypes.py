"""Which dtype computes what."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.runtime.types import Scalar


def compute_dtype(dtype: tf.DType | str) -> tf.DType:
    """The dtype of the arithmetic, and of the slots, for variables of `dtype`."""
    dtype = tf.as_dtype(dtype).base_dtype
    return tf.float32 if dtype in (tf.float16, tf.bfloat16) else dtype


def takes(var: tf.DType, grad: tf.DType) -> bool:
    """Whether the ops take a gradient of this dtype for such a variable."""
    return bool(compute_dtype(var) == compute_dtype(grad))


def float64(value: Scalar | Sequence[float]) -> tf.Tensor:
    """Unlike `tf.cast`, this does not round a Python float to float32 on the way."""
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=tf.float64), tf.float64)


def as_ids(values: Any) -> tf.Tensor:
    """Python's integers become int64. An array keeps its dtype: a hint would cut its floats."""
    return tf.convert_to_tensor(values, dtype_hint=None if hasattr(values, "dtype") else tf.int64)
