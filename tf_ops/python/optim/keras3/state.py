"""The arguments, slots and config that all our Keras 3 optimizers share."""

import functools
import inspect
from collections.abc import Collection, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.optim.docstrings.compose import document
from tf_ops.python.optim.engine import averaging
from tf_ops.python.optim.engine.algorithm import Fused
from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras.optimizer import Private
from tf_ops.python.optim.keras.stored_state import KnowsItsState
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.types import Scalar, Setting, Variables

BASE_OPTIONS = frozenset(
    inspect.signature(keras.optimizers.SGD).parameters.keys()
    & inspect.signature(keras.optimizers.Lion).parameters.keys()  # What two unlike ones both take.
)


class _Private(Private):
    """Its slots are by the id of the tf.Variable."""

    def __init__(self, groups: Sequence[Group] | None) -> None:
        super().__init__(groups)
        self.pending_rows: dict[int, Any] = {}  # For accumulation, by the variable's id.
        self.aside: Any = None  # A variable of state that is not among `variables`.
        self.slot_dtype: str | None = None  # Of the slot that is being made, if it is compact.


class OptimizerState(Fused, KnowsItsState, private_keras.DecayHooks):
    """How Keras 3 keeps what `Fused` needs."""

    built: bool
    _private: _Private
    _private_class = _Private
    _averaged_slots: Collection[str] = ("average",)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        document(cls, "optimizers")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError(
                f"tf_ops needs Keras's TensorFlow backend, not {keras.backend.backend()!r}. "
                "Set KERAS_BACKEND=tensorflow."
            )
        super().__init__(*args, **kwargs)

    def _position(self, variable: AnyVariable) -> int:
        return private_keras.position(self, variable)

    def _before_loading(self) -> None:
        for rows in self._private.pending_rows.values():
            rows.forget()

    def _constraint(self, var: tf.Variable) -> Any:
        return self._keras_variable(var).constraint

    def _now(self, value: Setting) -> Scalar:
        if isinstance(value, keras.optimizers.schedules.LearningRateSchedule):
            return call_users_code(value, private_keras.calls(self).value)
        return unwrap(call_users_code(value) if callable(value) else value)

    def _keras_variable(self, variable: AnyVariable) -> AnyVariable:
        """What the optimizer was built with, given any handle on it."""
        return private_keras.built_variables(self)[private_keras.position(self, variable)]

    def _own_variable(self, variable: AnyVariable) -> tf.Variable:
        return unwrap(self._keras_variable(variable))

    def _built_variables(self, but: Variables = ()) -> list[tf.Variable]:
        omitted = set(map(id, but))
        everything = map(unwrap, private_keras.built_variables(self))
        return [var for var in everything if id(var) not in omitted]

    def add_variable(
        self, shape: Any, initializer: Any = "zeros", dtype: Any = None, **kwargs: Any
    ) -> Any:
        if self._private.slot_dtype or dtype in ("float16", "bfloat16"):
            dtype = self._private.slot_dtype or "float32"
        with tf.init_scope():  # As Keras 3.16 does and 3.12 does not. `copy_of` needs it.
            return super().add_variable(shape, initializer, dtype, **kwargs)

    def add_variable_from_reference(
        self, reference_variable: AnyVariable, name: str | None = None, initializer: Any = "zeros"
    ) -> Any:
        if name in ("average", *self._starts_at_weights):
            # What reads it before the first step then gets the weights.
            initializer = copy_of(reference_variable)
        self._private.slot_dtype = self._compact_dtype(reference_variable, name)
        try:
            slot = super().add_variable_from_reference(reference_variable, name, initializer)
        finally:
            self._private.slot_dtype = None
        self._private.slots[id(unwrap(reference_variable)), name or ""] = slot
        if name in self._averaged_slots:
            self._private.fresh_averages.add(slot.value, unwrap(reference_variable))
        return slot

    def _add_small_slot(
        self, variable: AnyVariable, name: str, shape: Any, initializer: Any = "zeros"
    ) -> Any:
        """One with fewer axes than its variable. It has the dtype of the arithmetic."""
        slot = slot_beside(self, variable, name, shape, initializer)
        self._private.slots[id(unwrap(variable)), name] = slot
        return slot

    def _with_slot(self, name: str) -> list[tf.Variable]:
        return [var for var in self._built_variables() if self._has_slot(var, name)]

    def _slot(self, var: tf.Variable, name: str) -> tf.Variable:
        return self._private.slots[id(var), name].value

    def _has_slot(self, var: tf.Variable, name: str) -> bool:
        return (id(var), name) in self._private.slots

    def _is_excluded(self, variable: AnyVariable) -> bool:
        return private_keras.position(self, variable) in self._private.exclusions["decay"].positions

    def build(self, variables: Sequence[AnyVariable]) -> None:
        super().build(variables)
        self._private.resolve(variables)

    def finalize_variable_values(self, var_list: Sequence[AnyVariable]) -> None:
        """Sets the variables to their moving averages, once a step has filled those."""
        self._private.fresh_averages.catch_up()
        if not private_keras.has_own_overwrite(self):
            averaging.finalize(self, list(map(unwrap, var_list)))
        elif self.built:
            overwrite = functools.partial(super().finalize_variable_values, var_list)
            tf.cond(private_keras.calls(self).value > 0, overwrite, lambda: None)

    def exclude_from_weight_decay(
        self, var_list: Sequence[AnyVariable] | None = None, var_names: Sequence[str] | None = None
    ) -> None:
        """Excludes variables from weight decay. Call it before the optimizer is built.

        Args:
            var_list: Variables.
            var_names: Regular expressions. One that is found in no variable's name, such as
                `"kernel"`, is searched in their paths, such as `"dense_1/kernel"`.
        """
        if self.built:  # Keras 3.12 does not notice.
            raise ValueError("Call `exclude_from_weight_decay` before the optimizer is built.")
        super().exclude_from_weight_decay(var_list, var_names)
        self._private.exclusions["decay"] = Exclusions(var_list, var_names)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        for name in ("weight_decay", *self._private.arguments):
            if callable(config[name]):
                config[name] = keras.saving.serialize_keras_object(config[name])
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        for name, value in config.items():
            if isinstance(value, dict) and "class_name" in value:  # A schedule.
                config[name] = keras.saving.deserialize_keras_object(value, custom_objects)
        return super().from_config(config, custom_objects)


def slot_beside(
    optimizer: keras.Optimizer, variable: AnyVariable, name: str, shape: Any, initializer: Any
) -> Any:
    """On the variable's device, in the dtype of the arithmetic."""
    var, path = unwrap(variable), getattr(variable, "path", variable.name)
    name = f"{path.replace('/', '_').replace(':', '_')}_{name}"
    with tf.distribute.get_strategy().extended.colocate_vars_with(var), tf.init_scope():
        return optimizer.add_variable(shape, initializer, compute_dtype(var.dtype).name, name=name)


def copy_of(variable: AnyVariable) -> Any:
    """An initializer that gives the variable's value, or zeros if it has none yet.

    An assignment after the build would overwrite what a checkpoint restores during the build.
    Make the slot in `tf.init_scope`: a function that XLA compiles cannot make it from this value.
    """

    def initialize(shape: Any, dtype: Any = None) -> tf.Tensor:
        var = unwrap(variable)
        with tf.init_scope():
            if tf.executing_eagerly() and local_values(var)[0].is_initialized():
                return tf.cast(tf.convert_to_tensor(var), dtype)
            return tf.zeros(shape, dtype)

    return initialize
