"""ScheduleFreeAdamW as Keras 3.16 has it. It needs nothing of its stock class, which 3.12 lacks."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.compat.keras_versions import stock_base
from tf_ops.python.optim.keras3.base import FusedOptimizer, register
from tf_ops.python.optim.keras3.exclusions import unwrap
from tf_ops.python.optim.keras3.state import copy_of
from tf_ops.python.optim.keras3.twins import power, rounded
from tf_ops.python.optim.step import Rule


@register
class ScheduleFreeAdamW(stock_base("ScheduleFreeAdamW", "warmup_steps"), FusedOptimizer):  # type: ignore[misc]
    """`keras.optimizers.ScheduleFreeAdamW`, fused.

    With `lazy=True` only rows with a gradient change.
    `beta_1` cancels out of stock's arithmetic on TensorFlow, and so has no effect here either.
    """

    _writes_before_rule = True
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
        FusedOptimizer.build(self, var_list)
        slots = [
            self.add_optimizer_variables([var], ["momentum", "velocity"], [copy_of(var), "zeros"])
            for var in var_list
        ]
        self._momentums = [z for (z,), _ in slots]
        self._velocities = [v for _, (v,) in slots]

    def _begin_update(self) -> None:
        """z starts at the weights of the first step, which need not be those of the build."""
        trained = [var for var in self._built_variables() if self._has_slot(var, "momentum")]
        pairs = [(self._slot(var, "momentum"), var) for var in trained]
        is_first = tf.equal(unwrap(self.iterations), 0)

        def start() -> None:
            for z, var in pairs:
                z.assign(tf.cast(var, z.dtype))

        if private_tf.in_xla():  # There a branch would copy the slots, while this joins the update.
            for z, var in pairs:
                z.assign(tf.where(is_first, tf.cast(var, z.dtype), z))
        else:
            tf.cond(is_first, start, lambda: None)

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        t, beta2 = self._step(dtype), rounded(self.beta_2, dtype)
        if self.warmup_steps > 0:
            lr = rounded(lr, dtype) * tf.minimum(t / self.warmup_steps, 1)
        hypers = {"lr": lr, "beta2": beta2, "epsilon": rounded(self.epsilon, dtype), "step": t}
        return Rule(
            "schedule_free", ["momentum", "velocity"], hypers | {"beta2_power": power(beta2, t)}
        )
