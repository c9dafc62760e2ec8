"""The twins of Keras 3's optimizers whose step depends on norms of the whole variable."""

import tensorflow as tf
from keras import optimizers as stock

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.engine.adafactor import AdafactorStep
from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.keras.optimizer import WHOLE_VARIABLES
from tf_ops.python.optim.keras.rules import moments
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.twins import twin_of
from tf_ops.python.runtime.keras_names import register


@register
@twin_of(stock.Lamb)
class Lamb(stock.Lamb, FusedKeras3):
    """`keras.optimizers.Lamb`, fused. Weights decay before the step; `LAMB` decays inside it."""

    _why_not_lazy = WHOLE_VARIABLES

    def _rule(self, step: Step) -> Rule:
        return adam.lamb(moments(self, step), step.powers(self.beta_1, self.beta_2))


@register
@twin_of(stock.Adafactor)
class Adafactor(stock.Adafactor, AdafactorStep, FusedKeras3):
    """`keras.optimizers.Adafactor`, fused."""

    def _factors(self, var: tf.Variable) -> tuple[tf.Variable, tf.Variable]:
        row, column = private_keras.adafactor_factors(self, var)
        return row.value, column.value
