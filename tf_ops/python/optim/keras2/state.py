"""How Keras 2 keeps what `Fused` needs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from tf_ops.python.compat import private_tf_keras
from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.optim.docstrings.compose import document
from tf_ops.python.optim.engine.algorithm import Fused
from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.keras.optimizer import Private
from tf_ops.python.optim.keras.stored_state import KnowsItsState
from tf_ops.python.optim.options import NO_OPTIONS, Options
from tf_ops.python.runtime.dtypes import compute_dtype, float64
from tf_ops.python.runtime.types import Scalar, Setting, Variables

register = tf_keras.saving.register_keras_serializable(package="tf_ops.keras2")


class _Private(Private):
    """Its slots are by the variable's position."""

    def __init__(self, groups: Sequence[Group] | None) -> None:
        super().__init__(groups)
        self.variables: list[tf.Variable] = []  # Empty while `fuse` knows only their slots.
        self.is_adopting = False


class OptimizerState(Fused, KnowsItsState, tf_keras.optimizers.Optimizer):
    _private: _Private
    _private_class = _Private

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        document(cls, "keras2")

    def build(self, var_list: Variables) -> None:
        if not private_tf_keras.is_built(self) and not self._private.is_adopting:
            self._know(var_list)
        super().build(var_list)

    def _know(self, variables: Variables) -> None:
        """All of them, in their order."""
        self._private.variables = list(variables)
        self._private.resolve(variables)
        exclusions = self._private.exclusions["decay"]
        if exclusions:
            private_tf_keras.exclude_from_decay(self, [variables[i] for i in exclusions.positions])

    def exclude_from_weight_decay(
        self, var_list: Variables | None = None, var_names: Sequence[str] | None = None
    ) -> None:
        """As `tf_keras.optimizers.Optimizer`'s, but the exclusions are saved with the optimizer."""
        super().exclude_from_weight_decay(var_list, var_names)
        self._private.exclusions["decay"] = Exclusions(var_list, var_names)

    def _build_like(self, other: Any) -> None:
        """For the variables that another optimizer was built with."""
        known = other._private.variables if isinstance(other, OptimizerState) else []
        if known:
            self.build(known)
            return
        self._private.is_adopting = True
        private_tf_keras.build_like(other, self)

    def _meet(self, variables: Variables) -> None:
        """Those of a step."""
        ordered = sorted(variables, key=self._position)
        if not self._private.variables and len(ordered) == private_tf_keras.count_variables(self):
            self._know(ordered)
        if not self._private.grouping.is_resolved:
            raise ValueError(
                "`fuse` gave `groups` to an optimizer that was already built, so its first step "
                "must list all its variables. Some may have None for a gradient."
            )

    def add_variable(
        self, shape: Any, dtype: Any = None, initializer: Any = "zeros", name: str | None = None
    ) -> tf.Variable:
        return super().add_variable(shape, dtype and compute_dtype(dtype), initializer, name)

    def add_variable_from_reference(
        self,
        model_variable: tf.Variable,
        variable_name: str,
        shape: Any = None,
        initial_value: Any = None,
    ) -> tf.Variable:
        compact = self._compact_dtype(model_variable, variable_name) if shape is None else None
        dtype = tf.as_dtype(compact or compute_dtype(model_variable.dtype))
        if variable_name in self._starts_at_weights:
            initial_value = model_variable
        with tf.variable_creator_scope(functools.partial(_create_in, dtype)):
            slot = super().add_variable_from_reference(
                model_variable, variable_name, shape, initial_value
            )
        if private_tf_keras.knows(self, model_variable):  # A subclass may ask before the build.
            self._private.slots[self._position(model_variable), variable_name] = slot
        if variable_name == "average" and isinstance(slot, tf.Variable):
            self._private.fresh_averages.add(slot, model_variable)
        return slot

    def set_weights(self, weights: Sequence[Any]) -> None:
        super().set_weights(list(map(_as_stored, weights)))

    def _is_built(self) -> bool:
        return private_tf_keras.is_built(self)

    def _load(self, stored: dict[str, Any], places: dict[int, Any]) -> None:
        super()._load({name: _as_stored(array) for name, array in stored.items()}, places)

    def finalize_variable_values(self, var_list: Variables) -> None:
        """Sets the variables to their moving averages."""
        self._private.fresh_averages.catch_up()
        for var in var_list if self.use_ema and private_tf_keras.is_built(self) else ():
            var.assign(tf.cast(self._slot(var, "average"), var.dtype))

    def _position(self, variable: tf.Variable) -> int:
        return private_tf_keras.position(self, variable)

    def _slot(self, var: tf.Variable, name: str) -> tf.Variable:
        return self._private.slots[self._position(var), name]

    def _with_slot(self, name: str) -> list[tf.Variable]:
        return self._private.variables

    def _decays(self, var: tf.Variable) -> bool:
        return private_tf_keras.decays(self, var)

    def _constraint(self, var: tf.Variable) -> Any:
        return var.constraint

    def _now(self, value: Setting) -> Scalar:
        if isinstance(value, tf_keras.optimizers.schedules.LearningRateSchedule):
            return call_users_code(value, self.iterations)
        return call_users_code(value) if callable(value) else value

    def _averaging(self) -> Options:
        if not self.use_ema:
            return NO_OPTIONS
        every, overwrite = self.ema_overwrite_frequency, None
        if every:
            overwrite = tf.cast(tf.equal((self.iterations + 1) % every, 0), tf.float32)
        return Options(average_weight=1 - float64(self.ema_momentum), overwrite_average=overwrite)


def _as_stored(array: Any) -> Any:
    """HDF5 has no bfloat16, so Keras 2 reads compact state back as opaque pairs of bytes."""
    is_opaque = isinstance(array.dtype, np.dtype) and array.dtype == np.dtype("V2")
    return np.asarray(array).view(tf.bfloat16.as_numpy_dtype) if is_opaque else array


def _create_in(
    dtype: tf.DType, create: Callable[..., tf.Variable], /, **kwargs: Any
) -> tf.Variable:
    value = tf.cast(tf.convert_to_tensor(kwargs["initial_value"]), dtype)
    return create(**kwargs | {"dtype": dtype, "initial_value": value})
