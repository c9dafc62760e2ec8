"""The Keras 2 optimizer of a user's rule."""

from typing import Any

import tensorflow as tf
import tf_keras

from tf_ops.python.convert.keras2 import BASE_OPTIONS
from tf_ops.python.optim.custom.arguments import RuleOptimizer
from tf_ops.python.optim.keras2.standalone import Standalone
from tf_ops.python.runtime.dtypes import compute_dtype


class _Named(Standalone):
    def __init__(self, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(name=name or type(self).__name__, **kwargs)


class Keras2Optimizer(RuleOptimizer, _Named):
    _saving, _base_options = tf_keras.saving, {*BASE_OPTIONS, "learning_rate"}

    def _add_slot(self, var: tf.Variable, name: str) -> tf.Variable:
        start = tf.constant(self._start(name), compute_dtype(var.dtype))
        if self._is_scalar(name):
            return self.add_variable_from_reference(var, name, (), start)
        return self.add_variable_from_reference(var, name, None, tf.fill(tf.shape(var), start))
