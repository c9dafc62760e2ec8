"""The base of our default Keras 2 optimizers. It joins stock's hooks to the engine."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from tf_ops.python.compat import private_tf_keras
from tf_ops.python.compat.overrides import overridden
from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.engine.settings import Settings
from tf_ops.python.optim.engine.slots import Slot, Start
from tf_ops.python.optim.keras.optimizer import KerasOptimizer
from tf_ops.python.optim.stock_step import needs_stock_step
from tf_ops.python.runtime import distribute, warn
from tf_ops.python.runtime.arrays import as_stored
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.errors import ArgumentError
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.types import Config, Gradient, Scalar, Setting, TensorLike, Variables

register = tf_keras.saving.register_keras_serializable(package="tf_ops.keras2")
BASE_OPTIONS = frozenset(inspect.signature(tf_keras.optimizers.Optimizer).parameters)


class FusedKeras2(KerasOptimizer, tf_keras.optimizers.Optimizer):
    """A twin lists its stock class before this one, and so inherits arguments, slots and config."""

    _follows_stock = True

    # The step.

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Gradient | None, tf.Variable]],
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
        **kwargs: object,
    ) -> tf.Variable:
        """As `tf_keras.optimizers.Optimizer.apply_gradients`."""
        pairs, roster = list(grads_and_vars), self.engine.roster
        with one_at_a_time(self):
            self.engine.fresh_averages.begin_training()
            if not pairs or self._needs_stock_step([var for _, var in pairs]):
                return super().apply_gradients(pairs, name, skip_gradients_aggregation, **kwargs)
            with tf.name_scope(name or self.name or "optimizer"):
                with tf.init_scope():
                    self.build([var for _, var in pairs])
                private_tf_keras.list_state_anew(self)
                self._own([var for _, var in pairs])
                if roster.stand_ins and roster.grouping.groups:
                    raise ValueError(
                        "`fuse` gave `groups` to an optimizer that was already built, so its first "
                        "step must list all its variables. Some may have None for a gradient."
                    )
                is_summed = not kwargs.get("experimental_aggregate_gradients", True)
                is_summed |= not (
                    tf.distribute.has_strategy() or overridden(self, ["aggregate_gradients"])
                )
                if not (is_summed or skip_gradients_aggregation):
                    pairs = call_users_code(self.aggregate_gradients, pairs)
                pairs = private_tf_keras.drop_missing_gradients(pairs)
                grads = [self._prepared(grad, var) for grad, var in pairs]
                variables = [roster.own(var) for _, var in pairs]
                private_tf_keras.refresh_learning_rate(self)
                return distribute.once_for_all_replicas(
                    functools.partial(self.engine.step, variables=variables), grads
                )

    def update_step(self, gradient: Gradient, variable: tf.Variable) -> None:
        """The rule alone, for one variable. A twin has stock's instead."""
        self.engine.run_rule_alone(gradient, variable, self.learning_rate)

    def finalize_variable_values(self, var_list: Variables) -> None:
        """Sets the variables to their moving averages."""
        if self.use_ema and self._is_built():
            self.engine.fresh_averages.catch_up()
            self.engine.finalize(self._own(var_list))

    def reset_rows(self, variable: tf.Variable, rows: TensorLike, values: TensorLike) -> None:
        super().reset_rows(self._own([variable])[0] if self._is_built() else variable, rows, values)

    def _needs_stock_step(self, variables: Variables) -> bool:
        hooks = overridden(self, private_tf_keras.STEP_HOOKS)
        others = [var for var in variables if not isinstance(var, tf.Variable)]
        problem = None
        if hooks:
            problem = f"{type(self).__name__} overrides {hooks[0]}"
        elif private_tf_keras.uses_dtensor(self):
            problem = "the variables are DTensors"
        elif others:
            problem = f"a {type(others[0]).__name__} is no tf.Variable"
        elif not any(needs_stock_step(self, var) for var in variables):
            return False
        option = self.engine.option_that_needs_the_engine()
        if option:
            obstacle = problem or "a variable is complex or an integer"
            raise ArgumentError.saying(f"`{option}` needs the fused step, but {obstacle}.")
        if problem:
            warn.once(self, f"{problem}, so Keras's own, slower step runs.")
        return True

    def _prepared(self, grad: Gradient, var: tf.Variable) -> Gradient:
        """As in stock, slices are clipped before their repeats are summed."""
        if not isinstance(grad, tf.IndexedSlices):
            return tf.convert_to_tensor(grad, dtype_hint=var.dtype)
        clip = self._clip()
        if clip and clip.kind == "clipvalue":
            return tf.clip_by_value(grad, -clip.limit, clip.limit)
        return grad

    def _settings(self) -> Settings:
        return Settings(
            keras_version=2,
            calls=self.iterations,
            decays=functools.partial(private_tf_keras.decays, self),
            accumulation_steps=None,
            loss_scale=None,
            **self._shared_settings(),
        )

    def _now(self, value: Setting) -> Scalar:
        if isinstance(value, tf_keras.optimizers.schedules.LearningRateSchedule):
            return call_users_code(value, self.iterations)
        return call_users_code(value) if callable(value) else value

    # Variables and their slots.

    def build(self, var_list: Variables) -> None:
        if not self._is_built():
            self._bind(var_list)
        super().build(var_list)

    def _is_built(self) -> bool:
        return private_tf_keras.is_built(self)

    def _bind(self, variables: Variables) -> None:
        roster = self.engine.roster
        roster.bind(variables)
        if roster.exclusions["decay"] and not roster.stand_ins:
            excluded = [var for var in variables if roster.is_excluded(var, "decay")]
            private_tf_keras.exclude_from_decay(self, excluded)

    def _own(self, variables: Variables) -> list[tf.Variable]:
        """The variables as the engine knows them. They replace any stand-ins of theirs."""
        roster = self.engine.roster
        positions = [private_tf_keras.position(self, var) for var in variables]
        new = {i: var for i, var in zip(positions, variables, strict=True) if i in roster.stand_ins}
        if new:
            for i, var in new.items():
                self.engine.slots.hand_over(roster.given[i], var)
            roster.stand_ins -= new.keys()
            self._bind([new.get(i, old) for i, old in enumerate(roster.given)])
        return [roster.given[i] for i in positions]

    def exclude_from_weight_decay(
        self, var_list: Variables | None = None, var_names: Sequence[str] | None = None
    ) -> None:
        """As `tf_keras.optimizers.Optimizer`'s, but the exclusions are saved with the optimizer."""
        super().exclude_from_weight_decay(var_list, var_names)
        self.engine.roster.exclusions["decay"] = Exclusions(var_list, var_names)

    def add_variable(
        self,
        shape: Sequence[int],
        dtype: tf.DType | None = None,
        initializer: object = "zeros",
        name: str | None = None,
    ) -> tf.Variable:
        return super().add_variable(shape, dtype and compute_dtype(dtype), initializer, name)

    def add_variable_from_reference(
        self,
        model_variable: tf.Variable,
        variable_name: str,
        shape: Sequence[int] | None = None,
        initial_value: TensorLike | None = None,
    ) -> tf.Variable:
        slot = self.engine.slot_named(variable_name)
        compact = self._compact_dtype(model_variable, slot) if shape is None else None
        dtype = tf.as_dtype(compact or compute_dtype(model_variable.dtype))
        if isinstance(slot.first, Start):
            initial_value = model_variable
        with tf.variable_creator_scope(functools.partial(_create_in, dtype)):
            array = super().add_variable_from_reference(
                model_variable, variable_name, shape, initial_value
            )
        if isinstance(array, tf.Variable):
            first = _first_of(initial_value) if slot.is_filled else None
            self.engine.add_slot(model_variable, slot, array, first)
        return array

    # Taking over from stock.

    def _take_over_settings(self) -> None:
        keys, patterns = private_tf_keras.copy_exclusions(self, self)
        self.engine.roster.exclusions["decay"] = Exclusions(None, patterns, keys)

    def _bind_built(self, variables: Variables) -> list[tf.Variable]:
        self._bind(private_tf_keras.built_variables(self, variables))
        return self.engine.roster.given

    def _slot_name(self, variable: tf.Variable, slot: Slot) -> str:
        return f"{slot.name}/{variable.name}"

    def _names_of(self, array: tf.Variable) -> list[str]:
        """Without each number of the scopes that it was made in."""
        parts = array.name.split("/")
        return ["/".join(parts[i:]) for i in range(len(parts))]

    # Stored state.

    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        super().set_weights(list(map(as_stored, weights)))

    def _load(self, stored: Config, places: dict[int, tf.Variable], may_wait: bool) -> None:
        super()._load({name: as_stored(x) for name, x in stored.items()}, places, may_wait)


class Standalone(FusedKeras2):
    """The base of the classes that have no stock class to make their slots."""

    def __init__(
        self, learning_rate: Setting, name: str, weight_decay: Setting = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, weight_decay=weight_decay, **kwargs)
        private_tf_keras.make_learning_rate(self, learning_rate)

    def build(self, var_list: Variables) -> None:
        super().build(var_list)
        if not self._is_built():
            self._built, slots = True, self.engine.slots_to_build()
            self._rule_slots = [self._add_slot(var, slot) for var in var_list for slot in slots]

    def _add_slot(self, var: tf.Variable, slot: Slot) -> tf.Variable:
        shape, first = slot.smaller_shape(var), None
        if not isinstance(slot.first, Start):
            value = tf.constant(slot.first, compute_dtype(var.dtype))
            first = tf.fill(tf.shape(var) if shape is None else tf.constant(shape, tf.int32), value)
        return self.add_variable_from_reference(var, slot.name, shape, first)

    def get_config(self) -> Config:
        rate = private_tf_keras.learning_rate_source(self)
        return super().get_config() | {"learning_rate": self._serialize_hyperparameter(rate)}


def _first_of(values: TensorLike) -> float | None:
    known = tf.get_static_value(tf.reshape(values, [-1])[:1])
    return float(known[0].real) if known is not None and known.size else None


def _create_in(
    dtype: tf.DType, create: Callable[..., tf.Variable], /, **kwargs: object
) -> tf.Variable:
    value = tf.cast(tf.convert_to_tensor(kwargs["initial_value"]), dtype)
    return create(**kwargs | {"dtype": dtype, "initial_value": value})
