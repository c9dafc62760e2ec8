"""TensorFlow Addons' Lookahead and SWA, with its arguments, slots and checkpoint keys."""

import contextlib
import functools
import math
from collections.abc import Iterable
from typing import Any

import tensorflow as tf
import tf_keras

from tf_ops.python.compat import private_tf_keras
from tf_ops.python.compat.private_tf import call_users_code, variable_key
from tf_ops.python.optim.algorithms import averages
from tf_ops.python.optim.constraints import constrain
from tf_ops.python.optim.legacy import twins  # noqa: F401 (registers them)
from tf_ops.python.optim.legacy.base import WideState, register
from tf_ops.python.optim.stock_step import needs_stock_step
from tf_ops.python.runtime import distribute
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.threads import one_at_a_time
from tf_ops.python.runtime.twins import ours_for
from tf_ops.python.runtime.types import Config, Gradient, Setting, Variables, Write


class _Seen:
    """The variables of all calls so far, which checkpoints must not track."""

    def __init__(self) -> None:
        self.variables: dict[Any, tf.Variable] = {}


def _current_or_initial(var: tf.Variable) -> Any:
    """A Session initializes variables in any order."""
    if tf.compat.v1.executing_eagerly_outside_functions():
        return var
    is_ready = tf.compat.v1.is_variable_initialized(var)
    return tf.cond(is_ready, var.read_value, lambda: var.initial_value)


class _Wrapper(WideState):
    """The inner optimizer takes its whole step, with its own clipping. The two share a counter."""

    _slot_name: str
    _writes_weights = False  # Then it leaves alone those that a call does not pass.
    _inner_key: str  # In checkpoints.
    _arguments: tuple[str, ...]

    def __init__(
        self, optimizer: tf_keras.optimizers.legacy.Optimizer | str, name: str, **kwargs: object
    ) -> None:
        super().__init__(name, **kwargs)
        if isinstance(optimizer, str):
            stock = type(tf_keras.optimizers.get(optimizer, use_legacy_optimizer=True))
            optimizer = (ours_for(stock) or stock)()
        if not isinstance(optimizer, tf_keras.optimizers.legacy.Optimizer):
            raise TypeError(
                f"`optimizer` must be a legacy Keras 2 optimizer or its name, not {optimizer!r}."
            )
        self._optimizer, self._seen = optimizer, _Seen()
        private_tf_keras.track(self, optimizer, self._inner_key)

    @property
    def learning_rate(self) -> Setting:
        return self._optimizer.learning_rate

    @learning_rate.setter
    def learning_rate(self, value: Setting) -> None:
        self._optimizer.learning_rate = value

    lr = learning_rate

    @property
    def weights(self) -> list[tf.Variable]:
        return super().weights + self._optimizer.weights

    def variables(self) -> list[tf.Variable]:
        return self.weights

    def _create_slots(self, var_list: Variables) -> None:
        private_tf_keras.share_iterations(self, self._optimizer)
        private_tf_keras.create_state(self._optimizer, list(var_list))
        for var in var_list:
            self.add_slot(var, self._slot_name, _current_or_initial(var))
            self._seen.variables[variable_key(var)] = var

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Gradient | None, tf.Variable]],
        name: str | None = None,
        experimental_aggregate_gradients: bool = True,
        **kwargs: object,
    ) -> Write:
        """As `tf_keras.optimizers.legacy.Optimizer.apply_gradients`."""
        given, aggregates = list(grads_and_vars), experimental_aggregate_gradients
        pairs = private_tf_keras.drop_missing_gradients(given)
        for _, var in given:
            needs_stock_step(self, var)  # It refuses what cannot be averaged.
        with one_at_a_time(self):
            private_tf_keras.create_state(self, [var for _, var in given])
            if self._has_transforms():
                if aggregates and tf.distribute.get_strategy().num_replicas_in_sync > 1:
                    pairs, aggregates = self._aggregate_gradients(pairs), False
                pairs = self._transform_gradients(pairs)
            done = call_users_code(
                self._optimizer.apply_gradients,
                pairs,
                name,
                experimental_aggregate_gradients=aggregates,
                **kwargs,
            )
            if not pairs:
                return done
            finish = functools.partial(self._finish, [var for _, var in given])
            return distribute.once_for_all_replicas(finish, done)

    def _has_transforms(self) -> bool:
        limits = self.clipnorm, self.global_clipnorm, self.clipvalue
        return any(each is not None for each in limits) or bool(self.gradient_transformers)

    def _finish(self, passed: Variables, step: Any) -> Write:
        """Also for a variable that has no gradient in this step."""
        variables = passed if self._writes_weights else self._seen.variables.values()

        def average() -> tf.Tensor:
            pairs = [(self.get_slot(var, self._slot_name), var) for var in variables]
            with tf.control_dependencies(self._average(pairs, steps)):
                return tf.constant(True)

        with tf.control_dependencies(
            [] if tf.executing_eagerly() else distribute.local_values(step)
        ):
            steps = tf.identity(self.iterations)
            return tf.group(tf.cond(self._is_due(steps), average, lambda: tf.constant(False)))

    def _is_due(self, steps: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _average(self, pairs: averages.Pairs, steps: tf.Tensor) -> list[Write]:
        raise NotImplementedError

    def get_config(self) -> Config:
        own = {name: getattr(self, name) for name in self._arguments}
        # By its bare name, which `serialize` gives, Keras 2 would load a twin as the stock class.
        name = tf_keras.saving.get_registered_name(type(self._optimizer))
        inner = {"class_name": name, "config": self._optimizer.get_config()}
        return super().get_config() | own | {"optimizer": inner}

    @classmethod
    def from_config(cls, config: Config, custom_objects: Config | None = None) -> Any:
        inner = tf_keras.optimizers.deserialize(
            config["optimizer"], custom_objects, use_legacy_optimizer=True
        )
        return cls(**config | {"optimizer": inner})


@register
@in_range()
class Lookahead(_Wrapper):
    """Lets another optimizer run ahead for a few steps, and then takes part of that way.

    Formula, with t counting steps from 1:
        if t % sync_period == 0:  # After the inner step. `slow` starts at the weights.
            slow += slow_step_size * (var - slow)
            var = slow

    Args:
        optimizer: The one to wrap, or its name.
        sync_period: How many steps run ahead.
        slow_step_size: The share that is kept.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.Lookahead(optimizer=tf_ops.legacy.Adam())
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Zhang et al., Lookahead Optimizer: k Steps Forward, 1 Step Back, 2019.
    """

    _slot_name, _inner_key = "slow", "lh_base_optimizer"
    _writes_weights = True
    _arguments = ("sync_period", "slow_step_size")

    def __init__(
        self,
        optimizer: tf_keras.optimizers.legacy.Optimizer | str,
        sync_period: int = 6,
        slow_step_size: float = 0.5,
        name: str = "Lookahead",
        **kwargs: object,
    ) -> None:
        super().__init__(optimizer, name, **kwargs)
        self.sync_period, self.slow_step_size = int(sync_period), slow_step_size

    def _is_due(self, steps: tf.Tensor) -> tf.Tensor:
        return averages.is_sync_due(steps, self.sync_period)

    def _average(self, pairs: averages.Pairs, steps: tf.Tensor) -> list[Write]:
        return constrain(
            [var for _, var in pairs], averages.sync(pairs, self.slow_step_size, steps)
        )


@register
@in_range()
class SWA(_Wrapper):
    """Stochastic weight averaging: the plain mean of snapshots of another optimizer's weights.

    Call `assign_average_vars` after training. Batch normalization's statistics then need a pass
    over the data.

    Formula, with t counting steps from 1:
        if t > start_averaging and (t - 1 - start_averaging) % average_period == 0:
            average = (snapshots * average + var) / (snapshots + 1)  # After the inner step.
            snapshots += 1  # The end of training adds one too, unless its last step did.

    Args:
        optimizer: The one to wrap, or its name.
        start_averaging: How many steps come before the one of the first snapshot.
        average_period: The steps from one snapshot to the next.
        name: The optimizer's name.
        kwargs: Those of `tf_keras.optimizers.legacy.Optimizer`, such as `clipnorm`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.legacy.SWA(optimizer=tf_ops.legacy.Adam())
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Izmailov et al., Averaging Weights Leads to Wider Optima and Better Generalization, 2018.
    """

    _slot_name, _inner_key = "average", "awg_optimizer"
    _arguments = ("start_averaging", "average_period")

    def __init__(
        self,
        optimizer: tf_keras.optimizers.legacy.Optimizer | str,
        start_averaging: int = 0,
        average_period: int = 10,
        name: str = "SWA",
        **kwargs: object,
    ) -> None:
        super().__init__(optimizer, name, **kwargs)
        self.start_averaging, self.average_period = int(start_averaging), int(average_period)

    def _is_due(self, steps: tf.Tensor) -> tf.Tensor:
        return averages.is_snapshot_due(steps, self.start_averaging, self.average_period)

    def _average(self, pairs: averages.Pairs, steps: tf.Tensor) -> list[Write]:
        return averages.add_snapshot(
            pairs, (steps - 1 - self.start_averaging) // self.average_period
        )

    def assign_average_vars(self, var_list: Variables) -> Write:
        """Sets those of the variables that it trains to their means, if there is a snapshot.

        The weights that training ended on count as a snapshot too, once.
        """
        pairs, steps = [], tf.identity(self.iterations)
        for var in var_list:
            with contextlib.suppress(KeyError):
                pairs.append((self.get_slot(var, "average"), var))

        def assign() -> tf.Tensor:
            count = float64((steps - 1 - self.start_averaging) // self.average_period + 1)
            earlier = tf.where(self._is_due(steps), float64(math.inf), count)
            with tf.control_dependencies(averages.end_with_snapshot(pairs, earlier)):
                return tf.constant(True)

        return tf.group(tf.cond(steps > self.start_averaging, assign, lambda: tf.constant(False)))
