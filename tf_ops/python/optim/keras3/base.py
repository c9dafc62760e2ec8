"""The base of our Keras 3 optimizers. It joins stock's hooks to the engine."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.engine.settings import Settings
from tf_ops.python.optim.engine.slots import Slot, Start
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras.optimizer import KerasOptimizer
from tf_ops.python.optim.keras3 import pairs, stock_step
from tf_ops.python.optim.keras3.slots import (
    Initializer,
    copy_of,
    first_value,
    slot_beside,
    stored_name,
)
from tf_ops.python.optim.step import checked
from tf_ops.python.runtime import distribute, gradients
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.twins import is_twin
from tf_ops.python.runtime.types import Config, Gradient, Scalar, Setting

BASE_OPTIONS = frozenset(
    inspect.signature(keras.optimizers.SGD).parameters.keys()
    & inspect.signature(keras.optimizers.Lion).parameters.keys()  # What two unlike ones both take.
)


class FusedKeras3(KerasOptimizer, private_keras.DecayHooks):
    """A twin lists its stock class before this one, and so inherits arguments, slots and config."""

    built: bool
    _follows_stock = True
    _slot_dtype: str | None = None  # Of the slot that is being made, if it is compact.

    def __init__(self, *args: object, **kwargs: object) -> None:
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError(
                f"tf_ops needs Keras's TensorFlow backend, not {keras.backend.backend()!r}. "
                "Set KERAS_BACKEND=tensorflow."
            )
        super().__init__(*args, **kwargs)  # type: ignore[arg-type]

    # The step.

    def apply(
        self,
        grads: Sequence[Gradient | None],
        trainable_variables: Sequence[AnyVariable] | None = None,
    ) -> None:
        """As `keras.optimizers.Optimizer.apply`."""
        with one_at_a_time(self):
            self.engine.fresh_averages.begin_training()
            if stock_step.is_overridden(self):
                super().apply(grads, trainable_variables)
            elif len(grads) > 0:
                self._apply_pairs(*pairs.existing(self, grads, trainable_variables))

    def _apply_pairs(self, grads: list[Gradient], variables: list[AnyVariable]) -> None:
        if stock_step.is_needed_for(self, variables):
            with checked(*pairs.unwrapped(self, grads, variables)):
                super().apply(list(map(gradients.densify, grads, variables)), variables)
            return
        with private_keras.name_scope(self):
            if any(map(pairs.is_overwritten, variables)):
                with checked(*pairs.unwrapped(self, grads, variables)):
                    grads, variables = private_keras.overwrite_with_gradients(
                        self, grads, variables
                    )
            own = pairs.unwrapped(self, grads, variables)
            distribute.with_summed_gradients(self.engine.step, *own)

    def update_step(self, gradient: Gradient, variable: AnyVariable, learning_rate: Scalar) -> None:
        """The rule alone, for one variable."""
        self.engine.run_rule_alone(gradient, variable, learning_rate)

    def finalize_variable_values(self, var_list: Sequence[AnyVariable]) -> None:
        """Sets the variables to their moving averages, once a step has filled those."""
        self.engine.fresh_averages.catch_up()
        if not private_keras.has_own_overwrite(self):
            self.engine.finalize(list(map(unwrap, var_list)))
        elif self.built:
            overwrite = functools.partial(super().finalize_variable_values, var_list)
            tf.cond(private_keras.calls(self).value > 0, overwrite, lambda: None)

    def _settings(self) -> Settings:
        return Settings(
            keras_version=3,
            calls=private_keras.calls(self).value,
            decays=functools.partial(private_keras.decays, self),
            accumulation_steps=self.gradient_accumulation_steps,
            loss_scale=self.loss_scale_factor,
            **self._shared_settings(),
        )

    def _now(self, value: Setting) -> Scalar:
        if isinstance(value, keras.optimizers.schedules.LearningRateSchedule):
            return call_users_code(value, private_keras.calls(self).value)
        return unwrap(call_users_code(value) if callable(value) else value)

    # Weight decay.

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
        self.engine.roster.exclusions["decay"] = Exclusions(var_list, var_names)

    def _is_excluded(self, variable: AnyVariable) -> bool:
        return self.engine.roster.is_excluded(variable, "decay")

    def _decay_alone(
        self, variables: list[keras.Variable], as_stock: Callable[[list[keras.Variable]], None]
    ) -> None:
        """Keras's own step calls this."""
        is_usual = not self._algorithm().decays_in_rule and not callable(self.weight_decay)
        if is_twin(self) and is_usual:
            as_stock(variables)
        else:
            self.engine.decay_alone(variables)

    # Slots.

    def build(self, variables: Sequence[AnyVariable]) -> None:
        super().build(variables)
        self.engine.roster.bind(variables)

    def add_variable(
        self,
        shape: Sequence[int],
        initializer: Initializer = "zeros",
        dtype: str | None = None,
        **kwargs: object,
    ) -> keras.Variable:
        if self._slot_dtype or dtype in ("float16", "bfloat16"):
            dtype = self._slot_dtype or "float32"
        with tf.init_scope():  # As Keras 3.16 does and 3.12 does not. `copy_of` needs it.
            return super().add_variable(shape, initializer, dtype, **kwargs)

    def add_variable_from_reference(
        self,
        reference_variable: AnyVariable,
        name: str | None = None,
        initializer: Initializer = "zeros",
    ) -> keras.Variable:
        slot = self.engine.slot_named(name or "")
        if isinstance(slot.first, Start):  # What reads it before the first step gets the weights.
            initializer = copy_of(reference_variable)
        self._slot_dtype = self._compact_dtype(reference_variable, slot)
        try:
            array = super().add_variable_from_reference(reference_variable, name, initializer)
        finally:
            self._slot_dtype = None
        self.engine.add_slot(reference_variable, slot, array, first_value(slot, initializer, array))
        return array

    def _add_slot(self, variable: AnyVariable, slot: Slot) -> keras.Variable:
        first = keras.initializers.Constant(0 if isinstance(slot.first, Start) else slot.first)
        shape = slot.smaller_shape(variable)
        if shape is None:
            return self.add_variable_from_reference(variable, slot.name, first)
        array = slot_beside(self, variable, slot.name, shape, first)
        self.engine.add_slot(variable, slot, array, first_value(slot, first, array))
        return array

    def _add_slots(
        self, variables: Sequence[AnyVariable], slots: Sequence[Slot]
    ) -> list[list[keras.Variable | None]]:
        """A list for each slot. Keras's files hold the arrays in the order that they are made."""
        made = [
            [None if pairs.is_overwritten(var) else self._add_slot(var, slot) for slot in slots]
            for var in variables
        ]
        return [[own[i] for own in made] for i in range(len(slots))]

    # Taking over from stock.

    def _take_over_settings(self) -> None:
        keys, patterns = private_keras.decay_exclusions(self)
        self.engine.roster.exclusions["decay"] = Exclusions(None, patterns, keys)

    def _bind_built(self, variables: Sequence[AnyVariable]) -> list[AnyVariable]:
        self.engine.roster.bind(private_keras.built_variables(self))
        return self.engine.roster.given

    def _slot_name(self, variable: AnyVariable, slot: Slot) -> str:
        return stored_name(variable, slot.name)

    def _as_stock_filled(self, slot: Slot, array: AnyVariable) -> Slot:
        if not slot.is_filled:
            return slot
        return replace(
            slot, first=first_value(slot, keras.initializers.Constant(slot.first), array)
        )

    # The config.

    def get_config(self) -> Config:
        config = super().get_config()
        for name in ("weight_decay", *self._arguments):
            if callable(config[name]):
                config[name] = keras.saving.serialize_keras_object(config[name])
        return config

    @classmethod
    def from_config(cls, config: Config, custom_objects: Config | None = None) -> KerasOptimizer:
        schedules = {
            name: keras.saving.deserialize_keras_object(value, custom_objects)
            for name, value in config.items()
            if isinstance(value, dict) and "class_name" in value
        }
        return super().from_config(config | schedules, custom_objects)


class Standalone(FusedKeras3):
    """The base of the classes that have no stock class to make their slots."""

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if not self.built:
            super().build(var_list)
            self._moments = self._add_slots(var_list, self.engine.slots_to_build())

    def _exclude(
        self, from_decay: Sequence[str] | None, from_adaptation: Sequence[str] | None
    ) -> None:
        self.exclude_from_weight_decay(var_names=from_decay)
        if from_adaptation:
            self.engine.roster.exclusions["adaptation"] = Exclusions(patterns=from_adaptation)

    def _included(self, variables: Sequence[AnyVariable], option: str) -> list[bool]:
        """For each variable, whether no exclusion from this option names it."""
        return [not self.engine.roster.is_excluded(var, option) for var in variables]
