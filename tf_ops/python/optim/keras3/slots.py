"""How Keras 3's slots are named and made."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import keras
import tensorflow as tf

from tf_ops.python.optim.engine.selection import path_of
from tf_ops.python.optim.engine.slots import Slot, named
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.dtypes import compute_dtype

Initializer: TypeAlias = str | Callable[..., tf.Tensor]


def adam_slots(keeps_largest: bool = False) -> dict[str, Slot]:
    return named(m="momentum", v="velocity", **{"vhat": "velocity_hat"} if keeps_largest else {})


def stored_name(variable: AnyVariable, slot: str) -> str:
    return f"{path_of(variable).replace('/', '_').replace(':', '_')}_{slot}"


def slot_beside(
    optimizer: keras.Optimizer,
    variable: AnyVariable,
    name: str,
    shape: Sequence[int],
    initializer: Initializer,
) -> keras.Variable:
    """On the variable's device, in the dtype of the arithmetic."""
    var = unwrap(variable)
    with tf.distribute.get_strategy().extended.colocate_vars_with(var), tf.init_scope():
        dtype = compute_dtype(var.dtype).name
        return optimizer.add_variable(shape, initializer, dtype, name=stored_name(variable, name))


def copy_of(variable: AnyVariable) -> Initializer:
    """An initializer that gives the variable's value, or zeros if it has none yet.

    An assignment after the build would overwrite what a checkpoint restores during the build.
    Make the slot in `tf.init_scope`: a function that XLA compiles cannot make it from this value.
    """

    def initialize(shape: Sequence[int], dtype: str | None = None) -> tf.Tensor:
        var = unwrap(variable)
        with tf.init_scope():
            if tf.executing_eagerly() and local_values(var)[0].is_initialized():
                return tf.cast(tf.convert_to_tensor(var), dtype)
            return tf.zeros(shape, dtype)

    return initialize


def first_value(slot: Slot, initializer: Initializer, array: keras.Variable) -> float | None:
    """That of a slot which is filled with a number, as Keras has rounded it."""
    if not slot.is_filled:
        return None
    with tf.init_scope():
        value = tf.get_static_value(keras.initializers.get(initializer)((), array.dtype))
    return None if value is None else float(value.real)
