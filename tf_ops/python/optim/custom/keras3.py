"""The Keras 3 optimizer of a user's rule."""

from collections.abc import Sequence

import keras

from tf_ops.python.optim.custom.arguments import RuleOptimizer
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras3.base import BASE_OPTIONS, FusedKeras3


class Keras3Optimizer(RuleOptimizer, FusedKeras3):
    saving, _base_options = keras.saving, BASE_OPTIONS

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if not self.built:
            super().build(var_list)
            slots = self.engine.slots_to_build()
            self._rule_slots = [self._add_slots(var_list, [slot])[0] for slot in slots]
