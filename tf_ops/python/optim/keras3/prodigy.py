"""Prodigy, whose step depends on sums over all variables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import keras
import tensorflow as tf

from tf_ops.python.optim.algorithms import prodigy
from tf_ops.python.optim.engine.algorithm import Algorithm, Part, Step
from tf_ops.python.optim.engine.slots import Slot, Start
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras.algorithms import moments
from tf_ops.python.optim.keras.optimizer import WHOLE_VARIABLES
from tf_ops.python.optim.keras3.base import Standalone
from tf_ops.python.optim.keras3.slots import adam_slots
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import measure
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Gradient, Scalar, Setting


@register
@in_range()
class Prodigy(Standalone):
    """Adam that finds its own rate. Leave `learning_rate` at 1, or decay it from there.

    The attribute `d` is the variable that holds the estimate.

    Formula, with t counting steps from 1:
        h, beta_3 = d * learning_rate, beta_3 or sqrt(beta_2)  # d starts at d0.
        m = beta_1 * m + (1 - beta_1) * d * grad
        v = beta_2 * v + (1 - beta_2) * (d * grad)**2
        s = beta_3 * s + d / d0 * h * grad
        r = beta_3 * r + d / d0 * h * sum(grad * (x0 - var))  # Over all. x0 starts at var.
        d = maximum(d, d_coef * r / sum(abs(s)))  # Likewise.
        var -= h * (m / (sqrt(v) + d * epsilon) + weight_decay * var)

    Args:
        learning_rate: The step size, as a number or a schedule.
        beta_1: How much of m each step keeps.
        beta_2: How much of v each step keeps.
        beta_3: How much of s and r each step keeps. None is the root of `beta_2`.
        epsilon: Keeps the divisor away from zero.
        weight_decay: How strongly the weights decay, as in the formula.
        use_bias_correction: Whether h is multiplied by Adam's bias correction.
        safeguard_warmup: Whether s takes d in place of h, lest a warm-up raise d.
        d0: What d starts at.
        d_coef: Scales the estimate. Tune this, and not the rate.
        growth_rate: The most that d is multiplied by in a step, after its first rise.
        name: The optimizer's name.
        lazy: Refused, since this algorithm visits every row.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
        kwargs: Keras's base options, such as `clipnorm` and `use_ema`.

    Example:
        >>> var = tf.Variable([1.0, 1.0])
        >>> optimizer = tf_ops.optimizers.Prodigy()
        >>> _ = optimizer.apply_gradients([(tf.constant([0.5, 0.25]), var)])
        >>> bool(tf.reduce_all(var < 1))
        True

    Paper:
        Mishchenko and Defazio, Prodigy: An Expeditiously Adaptive Parameter-Free Learner, 2023.
    """

    _why_not_lazy = WHOLE_VARIABLES

    def __init__(
        self,
        learning_rate: Setting = 1.0,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        beta_3: float | None = None,
        epsilon: float = 1e-08,
        weight_decay: Setting = 0.0,
        use_bias_correction: bool = False,
        safeguard_warmup: bool = False,
        d0: float = 1e-06,
        d_coef: float = 1.0,
        growth_rate: float = math.inf,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(
            beta_1=beta_1,
            beta_2=beta_2,
            beta_3=beta_3,
            epsilon=epsilon,
            use_bias_correction=use_bias_correction,
            safeguard_warmup=safeguard_warmup,
            d0=d0,
            d_coef=d_coef,
            growth_rate=growth_rate,
        )

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if self.built:
            return
        super().build(var_list)
        self.d, self._last_d, self._d_max = (
            self._add_scalar(name, self.d0) for name in ("d", "last_d", "d_max")
        )
        self._r = self._add_scalar("r", 0)

    def _add_scalar(self, name: str, value: float) -> keras.Variable:
        return self.add_variable(
            (), lambda shape, dtype: tf.constant(value, dtype), "float64", name=name
        )

    def update_step(self, gradient: Gradient, variable: AnyVariable, learning_rate: Scalar) -> None:
        """Refused: the step of one variable depends on the gradients of all."""
        raise NotImplementedError("Prodigy steps all variables together, so it has only `apply`.")

    def _algorithm(self) -> Algorithm:
        slots = {"s": Slot("gradient_sum"), "start": Slot("start", Start.WEIGHTS, is_wide=True)}
        return Algorithm(
            self._rule,
            slots | adam_slots(),
            decays_in_rule=True,
            begin=self._estimate,
            couples_variables=True,
        )

    def _values(self, step: Step) -> prodigy.Prodigy:
        return prodigy.Prodigy(
            moments(self, step),
            step.number,
            self.beta_3,
            tf.convert_to_tensor(self._last_d.value),
            self.d0,
            self.use_bias_correction,
            self.safeguard_warmup,
        )

    def _estimate(self, parts: Iterator[Part]) -> None:
        self._last_d.value.assign(self.d.value)
        total = tf.zeros([2], tf.float64)
        for step, grads, options, counts in parts:
            sums = measure(step.updates(grads, options), options)
            sums = tf.reduce_sum(tf.where(tf.stack(counts)[:, None], sums, 0), 0)
            total += sums * tf.stack([self._values(step).r_weight(), 1])
        values = self._values(replace(step, lr=unwrap(self.learning_rate)))
        state = [each.value for each in (self._r, self._d_max, self.d)]
        estimates = values.estimate(state[0], state[1], total, self.d_coef, self.growth_rate)
        for variable, value in zip(state, estimates, strict=True):
            variable.assign(value)

    def _rule(self, step: Step) -> Rule:
        return self._values(step).rule(self.d.value, step.weight_decay())
