"""Optimizers that Keras 3 lacks, whose step depends on a sum over each variable.

With `lazy=True` that sum covers the rows in use.
"""

from collections.abc import Sequence
from typing import Any

from tf_ops.python.optim.algorithms import adam, descent
from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras.rules import moments
from tf_ops.python.optim.keras3.standalone import Standalone, adam_slots
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import FRACTION, in_range
from tf_ops.python.runtime.types import Setting


@register
@in_range(beta_1=FRACTION, beta_2=FRACTION)
class NovoGrad(Standalone):
    """Momentum over gradients that are divided by an average of their whole norm.

    It keeps half of Adam's state.
    """

    _decays_in_rule = True

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-07,
        weight_decay: Setting = 0.0,
        grad_averaging: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(
            beta_1=beta_1,
            beta_2=beta_2,
            epsilon=epsilon,
            grad_averaging=grad_averaging,
            amsgrad=amsgrad,
        )

    @property
    def _stored_as(self) -> dict[str, str]:  # type: ignore[override]
        return adam_slots(self.amsgrad)

    def _add_slot(self, variable: AnyVariable, name: str) -> Any:
        if name == "velocity":
            return self._add_small_slot(variable, name, ())
        return super()._add_slot(variable, name)

    def _rule(self, step: Step) -> Rule:
        return adam.novograd(
            moments(self, step),
            step=step.number,
            weight_decay=self._rule_decay(step),
            grad_averaging=self.grad_averaging,
            amsgrad=self.amsgrad,
        )


@register
@in_range()
class LARS(Standalone):
    """Momentum with steps in proportion to each variable's norm, for large batches.

    The two lists of exclusions are independent. Biases and norms' scales usually go into both.
    """

    _stored_as = {"m": "momentum"}
    _decays_in_rule = True
    _nearest_stock = "SGD"

    def __init__(
        self,
        learning_rate: Setting = 0.1,
        momentum: float = 0.9,
        trust_coefficient: float = 0.001,
        epsilon: float = 0.0,
        weight_decay: Setting = 0.0,
        nesterov: bool = False,
        exclude_from_weight_decay: Sequence[str] | None = None,
        exclude_from_layer_adaptation: Sequence[str] | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(
            momentum=momentum,
            trust_coefficient=trust_coefficient,
            epsilon=epsilon,
            nesterov=nesterov,
        )
        self._exclude(exclude_from_weight_decay, exclude_from_layer_adaptation)

    def _rule(self, step: Step) -> Rule:
        return descent.lars(
            lr=step.lr,
            momentum=self.momentum,
            trust=self.trust_coefficient,
            epsilon=self.epsilon,
            weight_decay=self._rule_decay(step),
            nesterov=self.nesterov,
            adapted=self._included(step, "adaptation"),
        )


@register
@in_range()
class StableAdamW(Standalone):
    """AdamW that slows a variable down while its second moment lags, in place of clipping."""

    _stored_as = adam_slots(keeps_largest=False)
    _decays_in_rule = True

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.99,
        epsilon: float = 1e-06,
        weight_decay: Setting = 0.01,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(beta_1=beta_1, beta_2=beta_2, epsilon=epsilon)

    def _rule(self, step: Step) -> Rule:
        return adam.stable_adamw(
            moments(self, step), step=step.number, weight_decay=self._rule_decay(step)
        )
