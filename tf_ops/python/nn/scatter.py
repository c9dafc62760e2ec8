"""`scatter_add`, for every kind of variable."""

from typing import Any

import keras
import tensorflow as tf

from tf_ops.python import gen_state_ops
from tf_ops.python.compat import private_tf, private_tf_calls
from tf_ops.python.compat.private_tf_calls import Input
from tf_ops.python.nn.portable import Portable
from tf_ops.python.runtime import devices, warn
from tf_ops.python.runtime.dtypes import as_ids
from tf_ops.python.runtime.types import TensorLike

tf.no_gradient("TfOps>ScatterAdd")
tf.no_gradient("TfOps>ResourceScatterAdd")


def scatter_add(
    ref: Any,
    indices: TensorLike,
    updates: TensorLike,
    use_locking: bool = False,
    name: str | None = None,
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
        return _add_to_ref(ref, indices, updates, use_locking, name)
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
    indices = as_ids(indices)
    updates, indices = devices.padded(updates, indices, ref.device)
    with tf.control_dependencies(private_tf.pending_write(ref)):
        op = devices.run(
            _add_to_resource,
            ref.device,
            resource=ref.handle,
            indices=indices,
            updates=updates,
            name=name,
        )
    return private_tf.read_after(ref, op)


def _by_stock(resource: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, **_: object) -> Any:
    return tf.raw_ops.ResourceScatterAdd(resource=resource, indices=indices, updates=updates)


_add_to_resource = Portable(gen_state_ops.resource_scatter_add, _by_stock)


def _add_to_ref(
    ref: tf.Tensor, indices: TensorLike, updates: tf.Tensor, use_locking: bool, name: str | None
) -> tf.Tensor:
    """No function can take a ref variable, so stock's node itself stands for our op."""
    inputs = [tf.convert_to_tensor(each) for each in (ref, indices, updates)]

    def ours(like: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
        variable = tf.raw_ops.VariableV2(shape=like.shape, dtype=like.dtype)
        return gen_state_ops.scatter_add(variable, *others, use_locking)

    sample = private_tf_calls.trace("scatter_add", ours, list(map(Input.of, inputs))).outputs[0].op
    result = tf.raw_ops.ScatterAdd(
        ref=ref, indices=inputs[1], updates=updates, use_locking=use_locking, name=name
    )
    private_tf_calls.mark(result.op, sample)
    return result
