"""Dense and sparse gradients."""

import tensorflow as tf

from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.types import Gradient


def kind_of(grad: Gradient | None) -> tuple[tf.DType | None, ...]:
    """What of a gradient shows in an op's attributes."""
    parts = (grad.values, grad.indices) if isinstance(grad, tf.IndexedSlices) else (grad,)
    return tuple(getattr(part, "dtype", None) for part in parts)


def values_of(grad: Gradient) -> tf.Tensor:
    return tf.convert_to_tensor(grad.values if isinstance(grad, tf.IndexedSlices) else grad)


def split(grad: Gradient) -> tuple[tf.Tensor, tf.Tensor | None]:
    """A gradient's values and, if it is sparse, its indices as a vector."""
    values = values_of(grad)
    if not isinstance(grad, tf.IndexedSlices):
        return values, None
    indices = tf.convert_to_tensor(grad.indices)
    if indices.shape.rank == 1:
        return values, indices
    shape, rank = tf.shape(values), tf.rank(indices)
    message = ["The slices and their indices differ in shape:", shape, tf.shape(indices)]
    fits = tf.reduce_all(tf.equal(shape[:rank], tf.shape(indices)))
    with tf.control_dependencies([tf.debugging.Assert(fits, message)]):
        rows = tf.reshape(values, tf.concat([[tf.size(indices)], shape[rank:]], 0))
        return rows, tf.reshape(indices, [-1])


def densify(grad: Gradient, var: tf.Variable) -> tf.Tensor:
    """With repeated rows summed."""
    values, indices = split(grad)
    if indices is None:
        return values
    rows = tf.shape(var)[0] if var.shape[0] is None else var.shape[0]
    return tf.math.unsorted_segment_sum(values, indices, rows)


def is_sparse(grad: Gradient) -> bool:
    return isinstance(local_values(grad)[0], tf.IndexedSlices)
