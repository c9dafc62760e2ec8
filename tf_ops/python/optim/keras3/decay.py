"""`weight_decay`."""

import numbers
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.optim import step
from tf_ops.python.optim.algorithms.schedules import decoupled_decay
from tf_ops.python.optim.keras3.state import OptimizerState
from tf_ops.python.optim.keras3.variables import unwrap
from tf_ops.python.optim.options import Hyper
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.optim.twins import is_twin
from tf_ops.python.runtime import distribute
from tf_ops.python.runtime.types import Scalar, Variables


class WeightDecay(OptimizerState):
    """Says how much each variable decays, in the fused step and in Keras's own."""

    def _decay(self, lr: Scalar, variables: Variables) -> Hyper | None:
        """The share that each variable loses before the rule."""
        if not self._has_decay():
            return None
        decayed = [self._decays(var) for var in variables]
        return decoupled_decay(tf.cast(lr, tf.float64), self._weight_decay_now(), decayed)

    def _has_decay(self) -> bool:
        decay = self._option("weight_decay")
        return decay != 0 if isinstance(decay, numbers.Real) else decay is not None

    def _decays(self, var: tf.Variable) -> bool:
        return private_keras.decays(self, var)

    def _weight_decay_now(self) -> tf.Tensor:
        # A Python float rounds to float32, as in stock.
        return tf.cast(self._now(self.weight_decay), tf.float64)

    def _decay_alone(
        self, variables: list[keras.Variable], as_stock: Callable[[list[keras.Variable]], None]
    ) -> None:
        if is_twin(self) and not callable(self.weight_decay):
            as_stock(variables)
            return
        own = list(map(self._own_variable, variables))

        def decay(*_: Any) -> None:
            share = self._decay(self._scheduled(unwrap(self.learning_rate)), own)
            if share is not None:
                keep = Rule("keep").decaying(share)
                step.apply([Update(keep, var) for var in own])

        distribute.with_summed_gradients(decay, [], [])
