"""Optimizers that Keras 3 lacks: three from TensorFlow Addons, and AdaBound."""

from collections.abc import Sequence
from typing import Any

from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.algorithms.schedules import warm_up_and_decay
from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.keras.optimizer import WHOLE_VARIABLES
from tf_ops.python.optim.keras.rules import moments
from tf_ops.python.optim.keras3.standalone import Standalone, adam_slots
from tf_ops.python.optim.keras3.twins import Adam
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Scalar, Setting


@register
@in_range()
class LazyAdam(Adam):
    """`Adam(lazy=True)`: rows without a gradient do not change, nor do their moments."""

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("lazy", True)
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, name=name, **kwargs)


@register
@in_range()
class RectifiedAdam(Standalone):
    """Rectified Adam (Liu et al., 2020), as TensorFlow Addons had it.

    In rows without a gradient the moments decay, unless `lazy=True`, and the weights stay. With
    `total_steps`, the rate rises from zero over `warmup_proportion` of them and then falls in a
    line to `min_lr`. `amsgrad` uses the largest v so far.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        weight_decay: Setting = 0.0,
        amsgrad: bool = False,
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
            sma_threshold=sma_threshold,
            total_steps=total_steps,
            warmup_proportion=warmup_proportion,
            min_lr=min_lr,
        )

    @property
    def _stored_as(self) -> dict[str, str]:  # type: ignore[override]
        return adam_slots(self.amsgrad)

    def _scheduled(self, lr: Scalar) -> Scalar:
        schedule = self.total_steps, self.warmup_proportion, self.min_lr
        return warm_up_and_decay(lr, unwrap(self.iterations) + 1, *schedule)

    def _rule(self, step: Step) -> Rule:
        return adam.radam(
            moments(self, step),
            step=step.number,
            amsgrad=self.amsgrad,
            sma_threshold=self.sma_threshold,
        )


@register
@in_range()
class LAMB(Standalone):
    """LAMB (You et al., 2020), as TensorFlow Addons had it: the decay is inside the trust ratio.

    The ratio is 1 where either norm is zero, and for variables excluded from layer adaptation. The
    exclusions are patterns as for `exclude_from_weight_decay`, the method; without any from
    adaptation, those from decay count. Rows without a gradient decay and move too.
    """

    _stored_as = adam_slots(keeps_largest=False)
    _why_not_lazy = WHOLE_VARIABLES
    _decays_in_rule = True
    _nearest_stock = "Lamb"

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-6,
        weight_decay: Setting = 0.0,
        exclude_from_weight_decay: Sequence[str] | None = None,
        exclude_from_layer_adaptation: Sequence[str] | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, name=name, **kwargs
        )
        self._set_arguments(beta_1=beta_1, beta_2=beta_2, epsilon=epsilon)
        self._exclude(exclude_from_weight_decay, exclude_from_layer_adaptation)

    def _rule(self, step: Step) -> Rule:
        values = moments(self, step)
        fixed_by = "adaptation" if "adaptation" in self._private.exclusions else "decay"
        return adam.lamb(
            values,
            values.powers(step.number),
            weight_decay=self._rule_decay(step),
            adapted=self._included(step, fixed_by),
        )


@register
@in_range()
class AdaBound(Standalone):
    """AdaBound (Luo et al., 2019): Adam whose rates close in on `final_lr`.

    `base_lr` defaults to the first `learning_rate`; under a schedule without it, `final` is
    `final_lr`. `amsbound` uses the largest v so far. `weight_decay` is decoupled, as everywhere in
    Keras. Rows without a gradient move too, unless `lazy=True`.
    """

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        final_lr: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        gamma: float = 1e-3,
        epsilon: float = 1e-8,
        amsbound: bool = False,
        base_lr: float | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        if base_lr is None and isinstance(learning_rate, float):
            base_lr = learning_rate
        super().__init__(learning_rate=learning_rate, name=name, **kwargs)
        self._set_arguments(
            final_lr=final_lr,
            beta_1=beta_1,
            beta_2=beta_2,
            gamma=gamma,
            epsilon=epsilon,
            amsbound=amsbound,
            base_lr=base_lr,
        )

    @property
    def _stored_as(self) -> dict[str, str]:  # type: ignore[override]
        return adam_slots(self.amsbound)

    def _rule(self, step: Step) -> Rule:
        return adam.adabound(
            moments(self, step),
            step=step.number,
            final_lr=self.final_lr,
            base_lr=self.base_lr,
            gamma=self.gamma,
            amsbound=self.amsbound,
        )
