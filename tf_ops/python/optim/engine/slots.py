"""The table of every array that an optimizer keeps for a variable. Such an array is a slot."""

import enum
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import tensorflow as tf

from tf_ops.python.optim.engine.variables import AnyVariable, unwrap


class Start(enum.Enum):
    """The first value of a slot that starts at its variable's weights."""

    WEIGHTS = "It keeps the weights that training starts at."
    AVERAGE = "It goes on as an average of the weights."


@dataclass(frozen=True)
class Slot:
    """What a kind of slot is like.

    Attributes:
        name: As Keras stores it.
        first: The value that it starts at. None if a user's subclass made it, so we cannot know.
        extent: What it has one value for. A "factor" holds the means along one axis.
        is_wide: Whether it keeps the dtype of the arithmetic when the other slots have 16 bits.
    """

    name: str
    first: float | Start | None = 0.0
    extent: Literal["element", "row", "variable", "factor"] = "element"
    is_wide: bool = False

    @property
    def is_filled(self) -> bool:
        """Whether it starts at a number other than zero."""
        return bool(self.first) and not isinstance(self.first, Start)

    def smaller_shape(self, variable: AnyVariable) -> tuple[int, ...] | None:
        """None if it has the variable's shape, as a row slot of a vector does."""
        if self.extent == "row" and len(variable.shape) >= 2:
            return (variable.shape[0],)
        return () if self.extent == "variable" else None


# These hold sums whose small terms matter.
AVERAGE = Slot("average", Start.AVERAGE, is_wide=True)
ACCUMULATOR = Slot("gradient_accumulator", is_wide=True)


def named(**stored: str) -> dict[str, Slot]:
    """Slots that start at zero: for each of a rule's names, the one that Keras stores."""
    return {in_rule: Slot(name) for in_rule, name in stored.items()}


class SlotTable:
    """The slots of each variable. It takes the tf.Variables of the optimizer's build.

    Attributes:
        order: That of a Python rule's slots in state that was loaded before the build.
    """

    def __init__(self) -> None:
        self.order: Sequence[str] = ()
        self._arrays: dict[Hashable, dict[str, tuple[Slot, AnyVariable]]] = defaultdict(dict)

    def add(self, var: tf.Variable, slot: Slot, array: AnyVariable) -> None:
        self._arrays[var.ref()][slot.name] = slot, array

    def hand_over(self, old: tf.Variable, new: tf.Variable) -> None:
        self._arrays[new.ref()] = self._arrays.pop(old.ref(), {})

    def has(self, var: tf.Variable, name: str) -> bool:
        return name in self._arrays.get(var.ref(), ())

    def get(self, var: tf.Variable, name: str) -> tf.Variable:
        return unwrap(self._arrays[var.ref()][name][1])

    def arrays(self, name: str) -> list[AnyVariable]:
        """Those of all variables that have this slot, as the optimizer made them."""
        return [own[name][1] for own in self._arrays.values() if name in own]

    def unlisted(self, state: Sequence[AnyVariable]) -> list[AnyVariable]:
        """Those of an optimizer's variables that are no variable's slot."""
        listed = {id(array) for own in self._arrays.values() for _, array in own.values()}
        return [array for array in state if id(array) not in listed]

    def of(self, var: tf.Variable) -> list[tuple[Slot, tf.Variable]]:
        return [(slot, unwrap(array)) for slot, array in self._arrays.get(var.ref(), {}).values()]

    def firsts(self, var: tf.Variable) -> list[tuple[tf.Variable, float | Start]]:
        """Each slot of ours that has rows, and what it holds for rows that were never trained."""
        own = [(slot, array) for slot, array in self.of(var) if slot.extent in ("element", "row")]
        return [(array, slot.first) for slot, array in own if slot.first is not None]
