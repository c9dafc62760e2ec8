"""Keras 3 optimizers that have no stock class to inherit from."""

from collections.abc import Sequence
from typing import Any

from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras3.base import ADAM_SLOTS, FusedKeras3


class Standalone(FusedKeras3):
    """The base of the classes without a twin. It builds the slots of `_stored_as`."""

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if self.built:
            return
        super().build(var_list)
        names = list(self._stored_as.values())
        made = [
            [
                None
                if getattr(var, "overwrite_with_gradient", False)
                else self._add_slot(var, name)
                for name in names
            ]
            for var in var_list
        ]
        self._moments = [[own[i] for own in made] for i in range(len(names))]

    def _add_slot(self, variable: AnyVariable, name: str) -> Any:
        return self.add_variable_from_reference(variable, name)

    def _exclude(
        self, from_decay: Sequence[str] | None, from_adaptation: Sequence[str] | None
    ) -> None:
        self.exclude_from_weight_decay(var_names=from_decay)
        if from_adaptation:
            self._private.exclusions["adaptation"] = Exclusions(patterns=from_adaptation)

    def _included(self, step: Step, option: str) -> list[bool]:
        """For each variable, whether no exclusion from this option names it."""
        excluded = self._private.exclusions.get(option, Exclusions()).positions
        return [self._position(var) not in excluded for var in step.variables]


def adam_slots(keeps_largest: bool) -> dict[str, str]:
    return {slot: name for slot, name in ADAM_SLOTS.items() if keeps_largest or slot != "vhat"}
