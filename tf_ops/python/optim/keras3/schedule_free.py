"""ScheduleFreeAdamW as Keras 3.16 has it. It needs nothing of its stock class, which 3.12 lacks."""

from collections.abc import Sequence
from typing import Any

from tf_ops.python.compat.keras_versions import Missing, stock_optimizer
from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.keras.fused import Step
from tf_ops.python.optim.keras.update import PreparedUpdate
from tf_ops.python.optim.keras.variables import AnyVariable
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.keras3.state import copy_of
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.twins import twin_of
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.types import Setting

_STOCK = stock_optimizer("ScheduleFreeAdamW", "warmup_steps")


@register
@twin_of(_STOCK)
class ScheduleFreeAdamW(_STOCK or Missing, FusedKeras3):  # type: ignore[misc]
    """`keras.optimizers.ScheduleFreeAdamW`, fused.

    With `lazy=True` only rows with a gradient change.
    `beta_1` cancels out of stock's arithmetic on TensorFlow, and so has no effect here either.
    """

    _stored_as = {"z": "momentum", "v": "velocity"}
    _writes_before_rule = True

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
        **kwargs: Any,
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

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if self.built:
            return
        FusedKeras3.build(self, var_list)
        slots = [
            self.add_optimizer_variables([var], ["momentum", "velocity"], [copy_of(var), "zeros"])
            for var in var_list
        ]
        self._momentums = [z for (z,), _ in slots]
        self._velocities = [v for _, (v,) in slots]

    def _begin_update(self, update: PreparedUpdate) -> None:
        self._start_at_weights(["momentum"])

    def _rule(self, step: Step) -> Rule:
        lr = step.rounded(step.lr) if self.warmup_steps > 0 else step.lr
        return adam.schedule_free(
            lr=lr,
            beta2=step.rounded(self.beta_2),
            epsilon=step.rounded(self.epsilon),
            step=step.rounded(step.number),
            warmup_steps=self.warmup_steps,
        )
