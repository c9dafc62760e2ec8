"""The Keras 3 optimizer of a user's rule."""

from collections.abc import Sequence
from typing import Any

import keras

from tf_ops.python.optim.custom.arguments import RuleOptimizer
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.optim.keras3.state import BASE_OPTIONS


class KerasOptimizer(RuleOptimizer, FusedKeras3):  # type: ignore[misc]
    _saving, _base_options = keras.saving, BASE_OPTIONS

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if not self.built:
            super().build(var_list)
            self._rule_slots = [self._add_slots(var_list, name) for name in self._slots_to_build()]

    def _add_slots(self, variables: Sequence[AnyVariable], name: str) -> list[Any]:
        start = keras.initializers.Constant(self._start(name))
        if self._is_scalar(name):
            return [self._add_small_slot(var, name, (), start) for var in variables]
        return self.add_optimizer_variables(variables, name, start)
