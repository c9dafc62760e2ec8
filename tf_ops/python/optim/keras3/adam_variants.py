"""Elementwise successors of Adam that Keras 3 lacks."""

from typing import Any

import keras

from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras.rules import moments
from tf_ops.python.optim.keras3.addons import RectifiedAdam
from tf_ops.python.optim.keras3.standalone import Standalone, adam_slots
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import FRACTION, in_range, one_of
from tf_ops.python.runtime.types import Setting


@register
@in_range()
class AdaBelief(Standalone):
    """Adam that divides by how far the gradient strays from its average.

    As in TensorFlow Addons, it is rectified unless `rectify=False`.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-14,
        weight_decay: Setting = 0.0,
        amsgrad: bool = False,
        rectify: bool = True,
        sma_threshold: float = 5.0,
        total_steps: int = 0,
        warmup_proportion: float = 0.1,
        min_lr: float = 0.0,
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
            amsgrad=amsgrad,
            rectify=rectify,
            sma_threshold=sma_threshold,
            total_steps=total_steps,
            warmup_proportion=warmup_proportion,
            min_lr=min_lr,
        )

    @property
    def _stored_as(self) -> dict[str, str]:  # type: ignore[override]
        return adam_slots(self.amsgrad)

    _scheduled = RectifiedAdam._scheduled

    def _rule(self, step: Step) -> Rule:
        return adam.adabelief(
            moments(self, step),
            step=step.number,
            amsgrad=self.amsgrad,
            rectify=self.rectify,
            sma_threshold=self.sma_threshold,
        )


@register
@in_range()
class Yogi(Standalone):
    """Adam whose second moment changes by bounded steps, so that its rate cannot jump.

    It also takes TensorFlow Addons' spellings `beta1` and `beta2`.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.01,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 0.001,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        initial_accumulator_value: float = 1e-06,
        activation: str = "sign",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        beta_1, beta_2 = kwargs.pop("beta1", beta_1), kwargs.pop("beta2", beta_2)
        one_of("activation", activation, "sign", "tanh")
        super().__init__(learning_rate=learning_rate, name=name, **kwargs)
        self._set_arguments(
            beta_1=beta_1,
            beta_2=beta_2,
            epsilon=epsilon,
            l1_regularization_strength=l1_regularization_strength,
            l2_regularization_strength=l2_regularization_strength,
            initial_accumulator_value=initial_accumulator_value,
            activation=activation,
        )

    @property
    def _stored_as(self) -> dict[str, str]:  # type: ignore[override]
        return {"v": "velocity"} | ({"m": "momentum"} if self.beta_1 != 0 else {})

    def _add_slot(self, variable: AnyVariable, name: str) -> Any:
        start = keras.initializers.Constant(self.initial_accumulator_value)
        return self.add_variable_from_reference(
            variable, name, start if name == "velocity" else "zeros"
        )

    def _rule(self, step: Step) -> Rule:
        return adam.yogi(
            moments(self, step),
            step=step.number,
            l1=self.l1_regularization_strength,
            l2=self.l2_regularization_strength,
            activation=self.activation,
            momentum="m" in self._stored_as,
        )


@register
@in_range(beta_3=FRACTION)
class AdEMAMix(Standalone):
    """Adam with a second, far slower momentum, for long runs.

    `beta_3` and `alpha` may be schedules. The paper raises both over the whole run.
    """

    _stored_as = adam_slots(keeps_largest=False) | {"slow": "slow_momentum"}

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        beta_3: Setting = 0.9999,
        alpha: Setting = 5.0,
        epsilon: float = 1e-08,
        weight_decay: Setting = 0.0,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(
            beta_1=beta_1, beta_2=beta_2, beta_3=beta_3, alpha=alpha, epsilon=epsilon
        )

    def _rule(self, step: Step) -> Rule:
        beta3, alpha = self._now(self.beta_3), self._now(self.alpha)
        return adam.ademamix(moments(self, step), step=step.number, beta3=beta3, alpha=alpha)


@register
@in_range()
class Adan(Standalone):
    """Adaptive Nesterov momentum, with the conventions of timm's implementation."""

    _stored_as = {"m": "momentum", "d": "difference", "n": "velocity", "last": "last_gradient"}

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.98,
        beta_2: float = 0.92,
        beta_3: float = 0.99,
        epsilon: float = 1e-08,
        weight_decay: Setting = 0.0,
        no_prox: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(
            beta_1=beta_1, beta_2=beta_2, beta_3=beta_3, epsilon=epsilon, no_prox=no_prox
        )

    @property
    def _decays_in_rule(self) -> bool:  # type: ignore[override]
        return not self.no_prox

    def _rule(self, step: Step) -> Rule:
        decay = self._rule_decay(step) if self._decays_in_rule else 0.0
        return adam.adan(
            moments(self, step), step=step.number, beta3=self.beta_3, weight_decay=decay
        )
