"""Prodigy, whose step depends on sums over all variables."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tf_ops.python.optim.algorithms import prodigy
from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.update import PreparedUpdate
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.keras.optimizer import WHOLE_VARIABLES
from tf_ops.python.optim.keras.rules import moments
from tf_ops.python.optim.keras3.standalone import Standalone, adam_slots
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
    """

    _stored_as = {"s": "gradient_sum", "start": "start"} | adam_slots(keeps_largest=False)
    _starts_at_weights = ("start",)
    _why_not_lazy = WHOLE_VARIABLES
    _writes_before_rule = True
    _decays_in_rule = True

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
        **kwargs: Any,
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

    def _add_scalar(self, name: str, value: float) -> Any:
        return self.add_variable(
            (), lambda shape, dtype: tf.constant(value, dtype), "float64", name=name
        )

    def update_step(self, gradient: Gradient, variable: AnyVariable, learning_rate: Scalar) -> None:
        """Refused: the step of one variable depends on the gradients of all."""
        raise NotImplementedError("Prodigy steps all variables together, so it has only `apply`.")

    def _option_in_use(self) -> str:
        return super()._option_in_use() or "Prodigy"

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

    def _begin_update(self, update: PreparedUpdate) -> None:
        super()._begin_update(update)
        self._last_d.value.assign(self.d.value)
        total = tf.zeros([2], tf.float64)
        for members in update.groups():
            step, grads, options = update.part(members)
            sums = measure(self._updates(step, grads, options), options)
            counts = tf.stack([update.counts[i] for i in members])
            sums = tf.reduce_sum(tf.where(counts[:, None], sums, 0), 0)
            total += sums * tf.stack([self._values(step).r_weight(), 1])
        values = self._values(replace(step, lr=unwrap(self.learning_rate)))
        state = [each.value for each in (self._r, self._d_max, self.d)]
        estimates = values.estimate(state[0], state[1], total, self.d_coef, self.growth_rate)
        for variable, value in zip(state, estimates, strict=True):
            variable.assign(value)

    def _rule(self, step: Step) -> Rule:
        return self._values(step).rule(self.d.value, self._rule_decay(step))
