"""The twins of Keras 3's elementwise optimizers. Each inherits its arguments from stock.

All also take `lazy=True`, with which only the rows in a sparse gradient change.
"""

from typing import Any

import tensorflow as tf
from keras import optimizers as stock

from tf_ops.python.keras3.base import FusedOptimizer, register
from tf_ops.python.keras3.exclusions import unwrap
from tf_ops.python.step import Rule


def power(beta: Any, step: tf.Tensor) -> tf.Tensor:
    """beta**step in the step's dtype. Stock rounds so, and the bias correction magnifies that."""
    return tf.pow(tf.cast(unwrap(beta), step.dtype), step)


def adam_hypers(lr: Any, beta1: Any, beta2: Any, epsilon: Any, step: tf.Tensor) -> dict[str, Any]:
    powers = {"beta1_power": power(beta1, step), "beta2_power": power(beta2, step)}
    return {"lr": lr, "beta1": beta1, "beta2": beta2, "epsilon": epsilon, **powers}


@register
class Adam(stock.Adam, FusedOptimizer):
    """`keras.optimizers.Adam`, fused. With `lazy=True` only rows with a gradient change."""

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        hypers = adam_hypers(lr, self.beta_1, self.beta_2, self.epsilon, self._step(dtype))
        if self.amsgrad:
            return Rule("amsgrad", ["momentum", "velocity", "velocity_hat"], hypers)
        return Rule("adam", ["momentum", "velocity"], hypers)


@register
class AdamW(stock.AdamW, Adam):
    """`keras.optimizers.AdamW`, fused. With `lazy=True` only rows with a gradient change."""


@register
class RMSprop(stock.RMSprop, FusedOptimizer):
    """`keras.optimizers.RMSprop`, fused. With `lazy=True` only rows with a gradient change."""

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        rule = Rule("rmsprop", ["velocity"], {"lr": lr, "rho": self.rho, "epsilon": self.epsilon})
        if self.centered:
            rule.name, rule.slots = "centered_rmsprop", ["average_gradient", "velocity"]
        if self.momentum > 0:
            rule.slots = [*rule.slots, "momentum"]
            rule.hypers["momentum"] = self.momentum
        else:
            rule.name = f"plain_{rule.name}"
        return rule
