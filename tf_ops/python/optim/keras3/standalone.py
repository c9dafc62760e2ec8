"""Keras 3 optimizers that have no stock class to inherit from."""

from collections.abc import Sequence

from tf_ops.python.optim.keras3.base import ADAM_SLOTS, FusedKeras3
from tf_ops.python.optim.keras3.variables import AnyVariable


class Standalone(FusedKeras3):
    """The base of the classes without a twin. It builds the slots of `_stored_as`, as zeros."""

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if not self.built:
            super().build(var_list)
            names = list(self._stored_as.values())
            self._moments = list(self.add_optimizer_variables(var_list, names))


def adam_slots(keeps_largest: bool) -> dict[str, str]:
    return {slot: name for slot, name in ADAM_SLOTS.items() if keeps_largest or slot != "vhat"}
