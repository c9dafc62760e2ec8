"""ScheduleFreeAdamW as Keras 3.16 has it. It inherits nothing, because Keras 3.12 lacks it."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.keras3.base import FusedOptimizer, register
from tf_ops.python.keras3.exclusions import unwrap
from tf_ops.python.keras3.twins import power, rounded
from tf_ops.python.step import Rule


@register
class ScheduleFreeAdamW(FusedOptimizer):
    """`keras.optimizers.ScheduleFreeAdamW`, fused.

    With `lazy=True` only rows with a gradient change.
    `beta_1` cancels out of stock's arithmetic on TensorFlow, and so has no effect here either.
    """

    _own_arguments = ("beta_1", "beta_2", "epsilon", "warmup_steps")

    def __init__(
        self,
        learning_rate: Any = 0.0025,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        warmup_steps: int = 0,
        weight_decay: Any = None,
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
        self._initialize(locals())

    def build(self, var_list: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(var_list)
        self._momentums, self._velocities = self.add_optimizer_variables(
            var_list, ["momentum", "velocity"]
        )
        with tf.init_scope():
            for z, var in zip(self._momentums, var_list, strict=True):
                if z is not None:
                    z.value.assign(tf.cast(unwrap(var), z.dtype))

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        t, beta2 = self._step(dtype), rounded(self.beta_2, dtype)
        if self.warmup_steps > 0:
            lr = rounded(lr, dtype) * tf.minimum(t / self.warmup_steps, 1)
        hypers = {"lr": lr, "beta2": beta2, "epsilon": rounded(self.epsilon, dtype), "step": t}
        return Rule(
            "schedule_free", ["momentum", "velocity"], hypers | {"beta2_power": power(beta2, t)}
        )
