"""The twins of `tf.compat.v1.train`. Each inherits its arguments and slots from stock."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow.compat.v1 import train as stock

from tf_ops.python.private_tf import adam_powers, prepared_hypers
from tf_ops.python.step import Rule
from tf_ops.python.v1.base import FusedOptimizer

Variables = Sequence[tf.Variable]


class AdamOptimizer(FusedOptimizer, stock.AdamOptimizer):
    """Adam. Rows without a gradient decay and move like the others.

    m = beta1 * m + (1 - beta1) * grad
    v = beta2 * v + (1 - beta2) * grad**2
    var -= learning_rate * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + epsilon)
    """

    def _rule(self, variables: Variables) -> Rule:
        return Rule("adam", ["m", "v"], prepared_hypers(self) | adam_powers(self))


class RMSPropOptimizer(FusedOptimizer, stock.RMSPropOptimizer):
    """RMSProp. Rows without a gradient do not change.

    rms = decay * rms + (1 - decay) * grad**2
    mom = momentum * mom + learning_rate * grad / sqrt(rms + epsilon)
    var -= mom

    With `centered`, the root is of `rms - mg**2 + epsilon`, where `mg` averages the gradient.
    """

    def _rule(self, variables: Variables) -> Rule:
        if "mg" in self.get_slot_names():
            return Rule(
                "centered_rmsprop", ["mg", "rms", "momentum"], prepared_hypers(self), "skip"
            )
        return Rule("rmsprop", ["rms", "momentum"], prepared_hypers(self), "skip")
