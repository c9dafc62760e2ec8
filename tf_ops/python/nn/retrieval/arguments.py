"""Checks of the retrieval functions' arguments, while tracing if their shapes are known."""

from collections.abc import Callable

import tensorflow as tf

from tf_ops.python.nn import raw_ids
from tf_ops.python.nn.chunks import Size, sizes_of
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.types import TensorLike


def checked(x: tf.Tensor, holds: Callable[..., object], problem: str, *values: Size) -> tf.Tensor:
    """x, once holds(*values) is known to be true. `problem` has a {} for each value."""
    known = [tf.get_static_value(v) if tf.is_tensor(v) else v for v in values]
    if all(value is not None for value in known):
        if not holds(*known):
            raise ValueError(problem.format(*known))
        return x
    pairs = zip(problem.split("{}"), [*values, ""], strict=True)
    with tf.control_dependencies([tf.Assert(holds(*values), [y for pair in pairs for y in pair])]):
        return tf.identity(x)


def are_equal(a: Size, b: Size) -> bool | tf.Tensor:
    """In a TensorFlow 1 program, `==` would ask whether two tensors are the same object."""
    return (a <= b) & (a >= b)


def matrix(name: str, x: TensorLike, dtype: tf.DType | None = None) -> tf.Tensor:
    """In that dtype, or else in that of its own arithmetic."""
    x = tf.convert_to_tensor(x, dtype_hint=dtype)
    if x.shape.rank not in (2, None) or not x.dtype.is_floating:
        raise ValueError(
            f"`{name}` must be a matrix of floats, but is {x.dtype.name} of shape {x.shape}."
        )
    x = tf.ensure_shape(x, [None, None]) if x.shape.rank is None else x
    return tf.cast(x, dtype or compute_dtype(x.dtype))


def of_one_width(name: str, x: tf.Tensor, other: str, width: Size) -> tf.Tensor:
    problem = f"`{name}` has width {{}}, but `{other}` has width {{}}."
    return checked(x, are_equal, problem, sizes_of(x)[1], width)


def vector(name: str, x: tf.Tensor, count: Size, of_what: str) -> tf.Tensor:
    """With one value for each of so many. A column will do."""
    if x.shape.rank not in (1, None) and not x.shape.is_compatible_with([None, 1]):
        raise ValueError(f"`{name}` must be a vector, but has shape {x.shape}.")
    x = x if x.shape.rank == 1 else tf.reshape(x, [-1])
    problem = f"`{name}` has {{}} values, but there are {{}} {of_what}."
    return checked(x, are_equal, problem, sizes_of(x)[0], count)


def weights(given: TensorLike, count: Size, dtype: tf.DType) -> tf.Tensor:
    """`sample_weight` as a vector. One value stands for all."""
    x = floats(given, dtype)
    if x.shape.rank not in (0, 1, None) and not x.shape.is_compatible_with([None, 1]):
        raise ValueError(f"`sample_weight` must be a vector, but has shape {x.shape}.")
    x, problem = tf.reshape(x, [-1]), "`sample_weight` has {} values, but there are {} queries."
    x = checked(x, lambda a, b: are_equal(a, b) | are_equal(a, 1), problem, sizes_of(x)[0], count)
    return tf.broadcast_to(x, [count])


def floats(x: TensorLike, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(x, dtype_hint=dtype), dtype)


def keys(name: str, ids: TensorLike) -> tf.Tensor:
    """Integers as they are, and strings as their fingerprints."""
    ids = raw_ids.as_tensor(ids)
    if not (ids.dtype.is_integer or ids.dtype == tf.string):
        raise TypeError(f"`{name}` must be integers or strings, but has dtype {ids.dtype.name}.")
    return raw_ids.on_values(raw_ids.as_integers, ids)
