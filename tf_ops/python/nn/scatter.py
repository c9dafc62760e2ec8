"""`scatter_add`, for every kind of variable."""

from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn import ops
from tf_ops.python.runtime import devices, warn

tf.no_gradient("TfOps>ScatterAdd")
tf.no_gradient("TfOps>ResourceScatterAdd")


def scatter_add(
    ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None
) -> Any:
    """Adds `updates` to rows of a variable, like `tf.compat.v1.scatter_add`.

    ref[indices[i, ..., j]] += updates[i, ..., j]

    The updates of a repeated index are all added. On the CPU that is in their given order.

    Args:
        ref: A resource, ref or Keras variable, or the result of `assign` or `scatter_add` on one.
        indices: Row numbers of any rank, int32 or int64.
        updates: Of shape `indices.shape + ref.shape[1:]`, or a scalar.
        use_locking: Without effect, as the variable is always locked.
        name: A name for the op.

    Returns:
        The whole variable. In a graph, reading the result waits for the update.
    """
    if isinstance(ref, keras.Variable):
        ref = ref.value
    if tf.is_tensor(ref) and ref.dtype.is_complex:
        warn.once(scatter_add, "tf_ops' kernels lack complex numbers, so stock's scatter_add runs.")
        return tf.compat.v1.scatter_add(ref, indices, updates, use_locking, name)
    if tf.is_tensor(ref) and private_tf.is_ref(ref):
        updates = tf.convert_to_tensor(updates, ref.dtype.base_dtype)
        return ops.scatter_add(ref, indices, updates, use_locking, name)
    if not isinstance(ref, tf.Variable):
        raise TypeError(f"`ref` must be a variable, but is a {type(ref).__name__}.")
    if isinstance(ref, tf.distribute.DistributedValues):
        if tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context():
            raise ValueError(
                f"Each replica would change only its own copy of {ref.name}. Call scatter_add "
                "outside `strategy.run`, or inside a `merge_call`."
            )
        return ref.distribute_strategy.extended.update(
            ref, scatter_add, args=(indices, updates), kwargs={"name": name}
        )
    updates = tf.convert_to_tensor(updates, ref.dtype)
    indices = tf.convert_to_tensor(indices, dtype_hint=tf.int64)
    updates, indices = devices.padded(updates, indices, ref.device)
    with tf.control_dependencies(private_tf.pending_write(ref)):
        op = devices.run(
            ops.resource_scatter_add,
            ref.device,
            resource=ref.handle,
            indices=indices,
            updates=updates,
            name=name,
        )
    return private_tf.read_after(ref, op)
