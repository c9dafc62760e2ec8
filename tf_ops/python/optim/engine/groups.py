"""Settings that differ between the variables of one optimizer."""

import numbers
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tf_ops.python.optim.engine.selection import Candidates, Selection, is_variable
from tf_ops.python.optim.engine.settings import (
    Lazy,
    Settings,
    checked_lazy,
    lazy_as_stored,
    lazy_to_store,
)
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.runtime.ranges import FINITE, FINITE_FROM_ZERO
from tf_ops.python.runtime.types import Config


@dataclass(frozen=True, eq=False)
class Group:
    """Settings for some of an optimizer's variables. Pass a list of these as its `groups`.

    The first group that matches a variable counts. All share the schedule and any global clipping.

    Args:
        match: A regular expression, searched in variables' paths; or a list of variables or layers.
        rate_multiplier: Multiplies the learning rate, and so also a decay that follows the rate.
        decay_multiplier: Multiplies the weight decay.
        l2: Adds `2 * l2 * var` to the clipped gradient, as `keras.regularizers.L2(l2)` would before
            clipping, but without making it dense.
        lazy: As the optimizer's `lazy`, for these variables. None leaves that to the optimizer.
    """

    match: Any
    rate_multiplier: float = 1
    decay_multiplier: float = 1
    l2: float = 0
    lazy: Lazy | None = None

    def __post_init__(self) -> None:
        for name in ("rate_multiplier", "decay_multiplier", "l2"):
            value = getattr(self, name)
            if not isinstance(value, numbers.Real):
                raise TypeError(f"`{name}` must be a number, but is {value!r}.")
            (FINITE_FROM_ZERO if name == "l2" else FINITE).check(name, value)
            object.__setattr__(self, name, float(value))
        if self.lazy is not None:
            try:
                object.__setattr__(self, "lazy", checked_lazy(self.lazy))
            except ValueError as error:
                raise TypeError(*error.args) from None
        match = self.match.pattern if isinstance(self.match, re.Pattern) else self.match
        if isinstance(match, str):
            try:
                re.compile(match)
            except re.error as error:
                raise ValueError(f"`match` is no regular expression, {match!r}: {error}.") from None
        elif not isinstance(match, Selection):
            is_one = (
                is_variable(match) or hasattr(match, "weights") or not isinstance(match, Iterable)
            )
            match = (match,) if is_one else tuple(match)
            for each in match:
                if not is_variable(each) and not hasattr(each, "weights"):
                    raise TypeError(
                        f"`match` must be a pattern, or variables or layers, but has {each!r}."
                    )
        object.__setattr__(self, "match", match)

    def is_lazy(self, by_default: Lazy) -> Lazy:
        return by_default if self.lazy is None else self.lazy

    def decays(self, settings: Settings, var: AnyVariable) -> bool:
        has_decay = self.decay_multiplier != 0 and settings.weight_decay is not None
        return has_decay and settings.decays(var)

    def __getstate__(self) -> Config:
        return vars(self) | {"lazy": lazy_to_store(self.lazy)}

    def __setstate__(self, state: Config) -> None:
        lazy = state["lazy"] and checked_lazy(lazy_as_stored(state["lazy"]))
        vars(self).update(state, lazy=lazy)

    @property
    def selection(self) -> Selection:
        if isinstance(self.match, Selection):
            return self.match
        return Selection([self.match]) if isinstance(self.match, str) else Selection((), self.match)


UNGROUPED = Group("")


class Grouping:
    """The group of each variable, by its position in the optimizer."""

    def __init__(self, groups: Sequence[Group] | None = None) -> None:
        self.groups = [groups] if isinstance(groups, Group) else list(groups or [])
        for group in self.groups:
            if not isinstance(group, Group):
                raise TypeError(
                    f"`groups` must hold `tf_ops.optimizers.Group`s, but has {group!r}."
                )
        self._built: Sequence[AnyVariable] = []
        self._members: list[int] = []  # For each variable its group's number, or -1.

    def resolve(self, variables: Sequence[AnyVariable]) -> None:
        if not variables or not self.groups:
            return
        candidates = Candidates(variables)
        self._built, self._members = candidates.variables, self._members_among(candidates)
        for number in sorted(set(range(len(self.groups))) - set(self._members)):
            selection = self.groups[number].selection
            if not selection.is_settled:
                is_hidden = bool(selection.among(candidates))
                problem = "only variables of earlier groups" if is_hidden else "no variable"
                warnings.warn(
                    f"Group {number}, of {selection!r}, matches {problem}, so it has no effect. "
                    f"The first paths are {candidates.paths[:5]}.",
                    stacklevel=2,
                )

    def _members_among(self, candidates: Candidates) -> list[int]:
        members = [-1] * len(candidates.variables)
        for number, group in reversed(list(enumerate(self.groups))):
            for position in group.selection.among(candidates):
                members[position] = number
        return members

    def at(self, position: int) -> Group:
        number = self._members[position] if self.groups else -1
        return UNGROUPED if number < 0 else self.groups[number]

    def to_config(self) -> Config:
        candidates, groups = Candidates.to_save(self._built), []
        for group in self.groups:
            own = group.selection
            match = own.patterns[0] if own.patterns else own.to_paths(candidates)
            groups.append(group.__getstate__() | {"match": match})
        layout = candidates.layout if candidates.variables else None
        return {"groups": groups, "members": self._members_among(candidates), "layout": layout}

    @staticmethod
    def groups_in(config: Config) -> list[Group]:
        positions, layout, groups = defaultdict(list), config["layout"], []
        for position, number in enumerate(config["members"]):
            positions[number].append(position)
        loaded = Candidates.loaded(layout)
        for number, saved in enumerate(config["groups"]):
            match = saved["match"]
            own = Selection([match]) if isinstance(match, str) else Selection(paths=list(match))
            own = own.restored(layout, positions[number], loaded)
            groups.append(Group(**saved | {"match": own, "lazy": lazy_as_stored(saved["lazy"])}))
        return groups
