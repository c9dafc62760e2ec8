"""Optimizers that wrap another, and keep an average of the weights that it leaves."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.private_tf import call_users_code
from tf_ops.python.optim.algorithms import averages
from tf_ops.python.optim.engine.slots import Slot, SlotTable, Start
from tf_ops.python.optim.engine.variables import AnyVariable, key, unwrap
from tf_ops.python.optim.keras.stored_state import StoredState
from tf_ops.python.optim.keras3 import nesting
from tf_ops.python.optim.keras3.pairs import is_overwritten
from tf_ops.python.optim.keras3.slots import copy_of, slot_beside
from tf_ops.python.optim.starts import start_at_weights
from tf_ops.python.optim.stock_step import needs_stock_step
from tf_ops.python.runtime import distribute, keyed
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.nesting import within
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.twins import fresh_twin
from tf_ops.python.runtime.types import Config, Gradient, TensorLike


def _of_inner(name: str) -> property:
    def put(self: "Wrapper", value: object) -> None:
        if "inner_optimizer" in vars(self):  # Not while Keras's constructor sets its default.
            setattr(self.inner_optimizer, name, value)

    return property(lambda self: getattr(self.inner_optimizer, name), put)


def _of_innermost(name: str) -> property:
    """For a setting that a `LossScaleOptimizer` would not pass on."""

    def put(self: "Wrapper", value: object) -> None:
        for each in list(within(self))[1:]:
            if not isinstance(each, Wrapper):
                setattr(each, name, value)

    def get(self: "Wrapper") -> object:
        inner = list(within(self))[1:]
        return getattr(inner[-1], name) if inner else None  # Keras's constructor asks too.

    return property(get, put)


class Wrapper(StoredState, private_keras.ShowsInnerAverages):
    """All settings are the inner optimizer's. Only the steps that it does not skip count."""

    built: bool
    inner_optimizer: keras.Optimizer
    learning_rate = _of_inner("learning_rate")
    iterations = _of_inner("iterations")
    loss_scale_factor = _of_inner("loss_scale_factor")
    clipnorm = _of_innermost("clipnorm")
    clipvalue = _of_innermost("clipvalue")
    global_clipnorm = _of_innermost("global_clipnorm")
    weight_decay = _of_innermost("weight_decay")
    _slot_name: str
    _arguments: tuple[str, ...]

    def __init__(self, optimizer: keras.Optimizer | str, name: str | None) -> None:
        super().__init__(learning_rate=0.0, name=name)
        is_made = isinstance(optimizer, keras.optimizers.Optimizer)
        self.inner_optimizer = optimizer if is_made else fresh_twin(keras.optimizers.get(optimizer))
        self.slots = SlotTable()
        if not isinstance(self.inner_optimizer, keras.optimizers.Optimizer):
            raise TypeError(
                f"`optimizer` must be a Keras 3 optimizer or its name, not {optimizer!r}."
            )

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if self.built:
            return
        if not self.inner_optimizer.built:
            call_users_code(self.inner_optimizer.build, var_list)
        super().build(var_list)
        self._averages = [
            slot_beside(self, var, self._slot_name, var.shape, copy_of(var))
            for var in self._averaged()
        ]
        for var, average in zip(self._averaged(), self._averages, strict=True):
            self.slots.add(unwrap(var), Slot(self._slot_name, Start.AVERAGE), average)

    @property
    def variables(self) -> list[keras.Variable]:  # type: ignore[override]
        return super().variables + self.inner_optimizer.variables

    def apply(
        self,
        grads: Sequence[Gradient | None],
        trainable_variables: Sequence[AnyVariable] | None = None,
    ) -> None:
        """As `keras.optimizers.Optimizer.apply`."""
        if len(grads) == 0:
            return
        with one_at_a_time(self):
            if not self.built and trainable_variables is not None:
                with private_keras.name_scope(self):
                    self.build(list(trainable_variables))
            if not self.built:
                raise ValueError("Pass `trainable_variables`, or build the optimizer first.")
            variables = trainable_variables or private_keras.built_variables(self)
            for grad, var in zip(grads, variables, strict=False):  # The inner one checks lengths.
                if grad is not None:
                    needs_stock_step(self, unwrap(var))  # It refuses what cannot be averaged.
            before = distribute.once_for_all_replicas(self.before_step)
            call_users_code(self.inner_optimizer.apply, grads, trainable_variables)
            distribute.once_for_all_replicas(lambda: self.after_step(before, variables))

    def before_step(self) -> tf.Tensor:
        """Once for all replicas, before the inner call. `after_step` takes its result."""
        for each in within(self):
            if hasattr(each, "engine"):
                each.engine.note_wrapper(self.slots)
        return tf.identity(unwrap(self.iterations))

    def after_step(self, before: tf.Tensor, passed: Sequence[AnyVariable]) -> None:
        steps = tf.identity(unwrap(self.iterations))
        tf.cond((steps > before) & self._is_due(steps), lambda: self._average(passed), lambda: None)
        with tf.control_dependencies([steps]):  # So a step that fails is not counted.
            private_keras.calls(self).value.assign_add(1, read_value=False)

    def _is_due(self, steps: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _average(self, passed: Sequence[AnyVariable]) -> None:
        raise NotImplementedError

    def _averaged(self) -> list[AnyVariable]:
        return [
            var
            for var in private_keras.built_variables(self)
            if tf.as_dtype(var.dtype).is_floating and not is_overwritten(var)
        ]

    def _pairs(self) -> averages.Pairs:
        pairs = zip(self._averages, self._averaged(), strict=True)
        return [(average.value, unwrap(var)) for average, var in pairs]

    def reset_rows(self, variable: AnyVariable, rows: TensorLike, values: TensorLike) -> None:
        """As that of the optimizer inside, and this one's averages become `values` too."""
        nesting.reset_rows(self, variable, rows, values)

    def scale_loss(self, loss: tf.Tensor) -> tf.Tensor:
        return self.inner_optimizer.scale_loss(loss)

    def exclude_from_weight_decay(
        self, var_list: Sequence[AnyVariable] | None = None, var_names: Sequence[str] | None = None
    ) -> None:
        self.inner_optimizer.exclude_from_weight_decay(var_list, var_names)

    def finalize_variable_values(self, var_list: Sequence[AnyVariable]) -> None:
        self.inner_optimizer.finalize_variable_values(var_list)

    def around(self, optimizer: keras.Optimizer) -> "Wrapper":
        """A fresh one with these settings."""
        return type(self)(
            optimizer, name=self.name, **{k: getattr(self, k) for k in self._arguments}
        )

    def get_config(self) -> Config:
        config = {"name": self.name, "optimizer": keras.optimizers.serialize(self.inner_optimizer)}
        return config | {name: getattr(self, name) for name in self._arguments}

    @classmethod
    def from_config(cls, config: Config, custom_objects: Config | None = None) -> keras.Optimizer:
        inner = keras.optimizers.deserialize(config["optimizer"], custom_objects)
        return cls(**config | {"optimizer": inner})


@register
@in_range()
class Lookahead(Wrapper):
    """Lets another optimizer run ahead for a few steps, and then takes part of that way.

    Each such step back visits every row, also around a lazy optimizer. It moves only the variables
    that its call passes, so give sets of variables that take turns an optimizer each.

    Formula, with t counting steps from 1:
        if t % sync_period == 0:  # After the inner step. `slow` starts at the weights.
            slow += slow_step_size * (var - slow)
            var = slow

    Args:
        optimizer: The one to wrap, or its name.
        sync_period: How many steps run ahead.
        slow_step_size: The share that is kept.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Lookahead(optimizer=tf_ops.optimizers.Adam())
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Zhang et al., Lookahead Optimizer: k Steps Forward, 1 Step Back, 2019.
    """

    _slot_name = "slow"
    _arguments = ("sync_period", "slow_step_size")

    def __init__(
        self,
        optimizer: keras.Optimizer | str,
        sync_period: int = 6,
        slow_step_size: float = 0.5,
        name: str | None = None,
    ) -> None:
        super().__init__(optimizer, name)
        self.sync_period, self.slow_step_size = int(sync_period), slow_step_size

    def before_step(self) -> tf.Tensor:
        start_at_weights(tf.equal(private_keras.calls(self).value, 0), self._pairs())
        return super().before_step()

    def _is_due(self, steps: tf.Tensor) -> tf.Tensor:
        return averages.is_sync_due(steps, self.sync_period)

    def _average(self, passed: Sequence[AnyVariable]) -> None:
        """A variable that the call did not pass may be another optimizer's by now."""
        chosen = set(map(key, passed))
        pairs = [(slow, var) for slow, var in self._pairs() if key(var) in chosen]
        *_, inner = within(self)
        is_noisy = getattr(inner, "stochastic_rounding", None) is not False
        seed = getattr(inner, "rounding_seed", 0) if is_noisy else None
        averages.sync(pairs, unwrap(self.slow_step_size), unwrap(self.iterations), seed)
        for variable in (var for var in self._averaged() if key(var) in chosen):
            for copy in (
                distribute.local_values(unwrap(variable)) if keyed.constraint_of(variable) else ()
            ):
                copy.assign(call_users_code(variable.constraint, copy))


@register
@in_range()
class SWA(Wrapper):
    """Stochastic weight averaging: the plain mean of snapshots of another optimizer's weights.

    As with `use_ema`, the end of `fit` gives the model the means. In your own loop, call
    `assign_average_vars`. Batch normalization's statistics then need a pass over the data.

    Formula, with t counting steps from 1:
        if t > start_averaging and (t - 1 - start_averaging) % average_period == 0:
            average = (snapshots * average + var) / (snapshots + 1)  # After the inner step.
            snapshots += 1  # The end of training adds one too, unless its last step did.

    Args:
        optimizer: The one to wrap, or its name.
        start_averaging: How many steps come before the one of the first snapshot.
        average_period: The steps from one snapshot to the next.
        name: The optimizer's name.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.SWA(optimizer=tf_ops.optimizers.Adam())
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Izmailov et al., Averaging Weights Leads to Wider Optima and Better Generalization, 2018.
    """

    _slot_name = "average"
    _arguments = ("start_averaging", "average_period")

    def __init__(
        self,
        optimizer: keras.Optimizer | str,
        start_averaging: int = 0,
        average_period: int = 10,
        name: str | None = None,
    ) -> None:
        super().__init__(optimizer, name)
        self.start_averaging, self.average_period = int(start_averaging), int(average_period)

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if not self.built:
            super().build(var_list)
            self._snapshots = self.add_variable((), dtype="int64", name="snapshots")

    def _is_due(self, steps: tf.Tensor) -> tf.Tensor:
        return averages.is_snapshot_due(steps, self.start_averaging, self.average_period)

    def _average(self, passed: Sequence[AnyVariable]) -> None:
        averages.add_snapshot(self._pairs(), tf.identity(self._snapshots.value))
        self._snapshots.value.assign_add(1)

    def assign_average_vars(self, var_list: Sequence[AnyVariable]) -> None:
        """Sets those of the variables that it averages to their means, if there is a snapshot.

        The weights that training ended on count as a snapshot too, once.
        """
        if not self.built:
            return
        chosen, count = set(map(key, var_list)), self._snapshots.value
        pairs = [(average, var) for average, var in self._pairs() if key(var) in chosen]

        def assign() -> None:
            is_new = _differ(pairs) & ~self._is_due(unwrap(self.iterations))
            averages.end_with_snapshot(pairs, tf.where(is_new, float64(count), math.inf))
            if len(pairs) == len(self._averages):  # The variables share one count.
                count.assign_add(tf.cast(is_new, count.dtype))

        if pairs:
            tf.cond(count > 0, assign, lambda: None)

    def finalize_variable_values(self, var_list: Sequence[AnyVariable]) -> None:
        def finalize() -> None:
            Wrapper.finalize_variable_values(self, var_list)
            self.assign_average_vars(var_list)

        if not self.built:
            return finalize()
        # A second time, the inner optimizer's own averages would look like new weights.
        tf.cond(_differ(self._pairs()) | (self._snapshots.value == 0), finalize, lambda: None)


def _differ(pairs: averages.Pairs) -> tf.Tensor:
    return tf.reduce_any([tf.reduce_any(var != tf.cast(mean, var.dtype)) for mean, var in pairs])
