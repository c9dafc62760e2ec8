"""The Keras 2 optimizer of a user's rule."""

import tf_keras

from tf_ops.python.optim.custom.arguments import RuleOptimizer
from tf_ops.python.optim.keras2.base import BASE_OPTIONS, Standalone


class _Named(Standalone):
    def __init__(self, name: str | None = None, **kwargs: object) -> None:
        super().__init__(name=name or type(self).__name__, **kwargs)


class Keras2Optimizer(RuleOptimizer, _Named):
    saving, _base_options = tf_keras.saving, {*BASE_OPTIONS, "learning_rate"}
