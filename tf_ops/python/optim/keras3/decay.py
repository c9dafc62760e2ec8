"""`weight_decay`."""

from collections.abc import Callable

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.optim import step
from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.keras3.state import OptimizerState
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.optim.twins import is_twin
from tf_ops.python.runtime import distribute


class WeightDecay(OptimizerState):
    """Says how much each variable decays, in the fused step and in Keras's own."""

    def _decays(self, var: tf.Variable) -> bool:
        return private_keras.decays(self, var)

    def _decay_alone(
        self, variables: list[keras.Variable], as_stock: Callable[[list[keras.Variable]], None]
    ) -> None:
        if is_twin(self) and not self._decays_in_rule and not callable(self.weight_decay):
            as_stock(variables)
            return
        own = list(map(self._own_variable, variables))

        def decay() -> None:
            share = self._decay(self._scheduled(unwrap(self.learning_rate)), own)
            if share is not None:
                keep = Rule("keep").decaying(share)
                step.apply([Update(keep, var) for var in own])

        distribute.once_for_all_replicas(decay)
