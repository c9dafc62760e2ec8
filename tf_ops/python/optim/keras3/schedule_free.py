"""ScheduleFreeAdamW. It needs nothing of its stock class, which Keras 3.12 lacks."""

import copy
import warnings
from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.compat.keras_versions import Missing, stock_optimizer
from tf_ops.python.optim import step as steps
from tf_ops.python.optim.algorithms import adam, schedule_free
from tf_ops.python.optim.algorithms.schedule_free import Progress
from tf_ops.python.optim.engine.algorithm import Algorithm, Step
from tf_ops.python.optim.engine.slots import Slot, Start
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras.optimizer import KerasOptimizer
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.stock_step import unsupported
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import FRACTION, in_range
from tf_ops.python.runtime.twins import twin_of
from tf_ops.python.runtime.types import Config, Gradient, Scalar, Setting

_AT_THE_START = [0.0] * len(Progress._fields)
_STOCK = stock_optimizer("ScheduleFreeAdamW", "warmup_steps")


@register
@twin_of(_STOCK)
@in_range(beta_1=FRACTION)
class ScheduleFreeAdamW(private_tf.SavedAside, _STOCK or Missing, FusedKeras3):  # type: ignore[misc]
    """The paper's algorithm, with the arguments of `keras.optimizers.ScheduleFreeAdamW`.

    It trains one set of weights, and its result is another: their average. The end of `fit` puts
    the average in place, and so does `eval()`. The next step, or `train()`, goes back.
    Inside `fit`, `tf_ops.callbacks.SwapAverages` shows it to validation and checkpoints.

    Formula, with t counting steps from 1:
        v = beta_2 * v + (1 - beta_2) * grad**2
        u = grad / (sqrt(v / (1 - beta_2**t)) + epsilon) + weight_decay * var
        z -= learning_rate * u  # z starts at var.
        x += (z - x) / t  # If the rate varies, a step counts as the highest rate so far, squared.
        var = (1 - beta_1) * z + beta_1 * x  # `eval()` sets it to x.

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How near to the average the gradients are taken.
        beta_2: How much of v each step keeps.
        epsilon: Keeps the divisor away from zero.
        warmup_steps: Over so many, the rate rises from zero.
        weight_decay: How strongly the weights decay, as in the formula.
        name: The optimizer's name.
        clipnorm, clipvalue, global_clipnorm, use_ema, ema_momentum, ema_overwrite_frequency,
            loss_scale_factor, gradient_accumulation_steps: As in Keras.
        lazy: Refused, since this algorithm visits every row.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.ScheduleFreeAdamW()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Defazio et al., The Road Less Scheduled, 2024.
    """

    _why_not_lazy = "averages every row in each step"

    def __init__(
        self,
        learning_rate: Setting = 0.0025,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        warmup_steps: int = 0,
        weight_decay: Setting = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        FusedKeras3.__init__(
            self,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            clipnorm=clipnorm,
            clipvalue=clipvalue,
            global_clipnorm=global_clipnorm,
            use_ema=use_ema,
            ema_momentum=ema_momentum,
            ema_overwrite_frequency=ema_overwrite_frequency,
            loss_scale_factor=loss_scale_factor,
            gradient_accumulation_steps=gradient_accumulation_steps,
            name=name,
            **kwargs,
        )
        self._set_arguments(
            beta_1=beta_1, beta_2=beta_2, epsilon=epsilon, warmup_steps=warmup_steps
        )
        self._add_progress()

    def _take_over_settings(self) -> None:
        super()._take_over_settings()
        self._add_progress()

    def _add_progress(self) -> None:
        with tf.init_scope():  # It is not among `variables`, so that stock's state still loads.
            progress = tf.Variable(
                float64(_AT_THE_START),
                trainable=False,
                name="progress",
                aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
            )
        self.engine.unlisted.append(progress)

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if self.built:
            return
        FusedKeras3.build(self, var_list)
        self._momentums, self._velocities = self._add_slots(var_list, self.engine.slots_to_build())

    def eval(self) -> None:
        """Gives the variables their averages. Call it before you evaluate or export a model."""
        if not self.built and tf.executing_eagerly() and unwrap(self.iterations) > 0:
            raise ValueError(
                "The optimizer was restored but is not built, so it does not know its variables. "
                "Call `optimizer.build(model.trainable_variables)` before `eval()`."
            )
        self._switch(to_training=False)

    def train(self) -> None:
        """Undoes `eval`. A step does so too, but its gradient is then taken at the averages."""
        self._switch(to_training=True)

    def finalize_variable_values(self, var_list: Sequence[AnyVariable]) -> None:
        self._switch(to_training=False)
        FusedKeras3.finalize_variable_values(self, var_list)

    def update_step(self, gradient: Gradient, variable: AnyVariable, learning_rate: Scalar) -> None:
        """The rule alone, for one variable. The first call of a step also begins that step."""

        def begin() -> None:
            self.engine.call().start_slots()
            self._begin()

        has_begun = tf.equal(self._progress().steps, float64(unwrap(self.iterations)) + 1)
        tf.cond(has_begun, lambda: None, begin)
        FusedKeras3.update_step(self, gradient, variable, learning_rate)

    def _apply_pairs(self, grads: list[Gradient], variables: list[AnyVariable]) -> None:
        for var in map(unwrap, variables):
            if not var.dtype.is_floating:  # Stock's step for it would be another algorithm.
                raise unsupported(self, var)
        super()._apply_pairs(grads, variables)

    def _aside(self) -> tf.Variable:
        return self.engine.unlisted[0]

    def _progress(self) -> Progress:
        return Progress(*tf.unstack(self._aside()))

    def _switch(self, to_training: bool) -> None:
        """Keras's class, and ours up to 0.2.0, keep no progress, and always hold the averages."""
        if not self.built:
            return
        if self.beta_1 <= 0:
            raise ValueError("`beta_1` must be above 0, or the weights would not hold the average.")
        progress, count = self._progress(), float64(unwrap(self.iterations))
        is_known = tf.equal(progress.steps, count)
        is_training = is_known & (progress.is_training > 0)
        is_due = (count > 0) & tf.not_equal(is_training, to_training)

        def switch() -> None:
            slots, variables = self.engine.slots, self.engine.roster.variables()
            variables = [x for x in variables if slots.has(x, "momentum") and x.dtype.is_floating]
            rule = schedule_free.switch(self.beta_1, to_training, is_due)
            updates = [steps.Update(rule, x, slots=[slots.get(x, "momentum")]) for x in variables]
            steps.apply(updates, self.engine.call().rounding(variables))
            rate = float64(self._rate())
            assumed = Progress(count, count, rate, count * rate**2)
            known = Progress(*tf.unstack(tf.where(is_known, progress, assumed)))
            self._aside().assign(tf.stack(known._replace(is_training=float64(float(to_training)))))

        if private_tf.in_xla():  # There a branch would copy the variables.
            switch()
        else:
            tf.cond(is_due, switch, lambda: None)

    def _algorithm(self) -> Algorithm:
        slots = {"z": Slot("momentum", Start.AVERAGE), "v": Slot("velocity")}
        return Algorithm(
            self._rule, slots, self._schedule, decays_in_rule=True, begin=lambda _: self._begin()
        )

    def _rate(self) -> Scalar:
        return self._schedule(unwrap(self.learning_rate), unwrap(self.iterations) + 1)

    def _schedule(self, lr: Scalar, number: tf.Tensor) -> Scalar:
        return schedule_free.warmed_up(lr, number, self.warmup_steps)

    def _begin(self) -> None:
        self.train()
        after = self._progress().after_step(unwrap(self.iterations), self._rate())
        self._aside().assign(tf.stack(after))

    def _rule(self, step: Step) -> Rule:
        moments = adam.Moments(step.lr, self.beta_1, self.beta_2, self.epsilon)
        return schedule_free.adamw(moments, step.weight_decay(), self._progress())

    def save_own_variables(self, store: Config) -> None:
        super().save_own_variables(store)
        store["progress"] = self._aside().numpy()

    def _load(self, stored: Config, places: dict[int, AnyVariable], may_wait: bool) -> None:
        progress = stored.pop("progress", _AT_THE_START)
        if (may_wait and not self.built) or len(stored) == len(self.variables):
            self._aside().assign(progress[:])
        super()._load(stored, places, may_wait)

    @classmethod
    def from_config(cls, config: Config, custom_objects: Config | None = None) -> KerasOptimizer:
        """Version 0.2.0 took `lazy=True`."""
        config = config | {k: copy.deepcopy(config[k]) for k in config.keys() & {"variable_groups"}}
        settings = [config, *config.get("variable_groups", {}).get("groups", [])]
        for each in settings:
            if each.get("lazy"):
                each["lazy"] = False
                warnings.warn(
                    "This ScheduleFreeAdamW was saved with `lazy=True`, under which rare rows "
                    "hardly trained. It goes on without, so each step visits every row.",
                    stacklevel=2,
                )
        return super().from_config(config, custom_objects)
