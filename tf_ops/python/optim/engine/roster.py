"""The variables that an optimizer was built with, and the settings that name some of them."""

from collections.abc import Hashable, Sequence

import tensorflow as tf

from tf_ops.python.optim.engine.exclusions import Exclusions
from tf_ops.python.optim.engine.groups import Group, Grouping
from tf_ops.python.optim.engine.variables import AnyVariable, key, unwrap
from tf_ops.python.runtime.types import Variables


class Roster:
    """The variables in their order.

    Attributes:
        given: Each as the optimizer got it, so perhaps as a Keras variable.
        exclusions: By what they exclude from: "decay" or "adaptation".
        stand_ins: The positions of variables that are not known yet. A Keras 2 optimizer does not
            keep its variables, so one that takes over its state meets them only in a step.
    """

    def __init__(self, groups: Sequence[Group] | None) -> None:
        self.given: list[AnyVariable] = []
        self.grouping = Grouping(groups)
        self.exclusions = {"decay": Exclusions()}
        self.stand_ins: set[int] = set()
        self._positions: dict[Hashable, int] = {}

    def bind(self, variables: Sequence[AnyVariable]) -> None:
        """Takes the variables, and finds those that each setting names."""
        self.given = list(variables)
        self._positions = {key(var): i for i, var in enumerate(variables)}
        self._positions |= {unwrap(var).ref(): i for i, var in enumerate(variables)}  # Quicker.
        if not self.stand_ins:
            for option, exclusions in self.exclusions.items():
                exclusions.resolve(variables, option)
            self.grouping.resolve(variables)

    def position(self, variable: AnyVariable) -> int:
        """Of a Keras variable, the tf.Variable inside it, or a replica's copy of that."""
        found = self._positions.get(unwrap(variable).ref())
        if found is None:
            found = self._positions.get(key(variable))
        if found is None:
            raise ValueError(f"The optimizer was not built with the variable {variable.name}.")
        return found

    def as_given(self, variable: AnyVariable) -> AnyVariable:
        return self.given[self.position(variable)]

    def own(self, variable: AnyVariable) -> tf.Variable:
        """The object by which the engine knows the variable."""
        return unwrap(self.as_given(variable))

    def variables(self, but: Variables = ()) -> list[tf.Variable]:
        omitted = set(map(id, but))
        return [var for var in map(unwrap, self.given) if id(var) not in omitted]

    def group(self, variable: AnyVariable) -> Group:
        return self.grouping.at(self.position(variable))

    def is_excluded(self, variable: AnyVariable, option: str) -> bool:
        exclusions = self.exclusions.get(option)
        return exclusions is not None and self.position(variable) in exclusions.positions
