"""Settings that differ between the variables of one optimizer."""

import numbers
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat.private_tf import is_sharded
from tf_ops.python.optim.keras.variables import AnyVariable, key, layout_of
from tf_ops.python.runtime.ranges import FINITE, FINITE_FROM_ZERO

_SETTINGS = ("rate_multiplier", "decay_multiplier", "l2", "lazy")


@dataclass(frozen=True, eq=False)
class Group:
    """Settings for some of an optimizer's variables. Pass a list of these as its `groups`.

    The first group that matches a variable counts. All share the schedule and any global clipping.

    Args:
        match: A regular expression, searched in variables' paths; or a list of variables or layers.
        rate_multiplier: Multiplies the learning rate, and so also a decay that follows the rate.
        decay_multiplier: Multiplies the weight decay.
        l2: Adds `2 * l2 * var` to the clipped gradient, as `keras.regularizers.L2(l2)` would before
            clipping, but without making it dense. Under `lazy` only rows in use are penalised.
        lazy: Whether only the rows in a sparse gradient change. None leaves that to the optimizer.
    """

    match: Any
    rate_multiplier: float = 1
    decay_multiplier: float = 1
    l2: float = 0
    lazy: bool | None = None

    def __post_init__(self) -> None:
        for name in _SETTINGS[:3]:
            value = getattr(self, name)
            if not isinstance(value, numbers.Real):
                raise TypeError(f"`{name}` must be a number, but is {value!r}.")
            (FINITE_FROM_ZERO if name == "l2" else FINITE).check(name, value)
            object.__setattr__(self, name, float(value))
        if self.lazy not in (None, False, True):
            raise TypeError(f"`lazy` must be True, False or None, but is {self.lazy!r}.")
        match = self.match.pattern if isinstance(self.match, re.Pattern) else self.match
        if isinstance(match, str):
            try:
                re.compile(match)
            except re.error as error:
                raise ValueError(f"`match` is no regular expression, {match!r}: {error}.") from None
        elif not isinstance(match, _Paths):
            is_one = (
                _is_variable(match) or hasattr(match, "weights") or not isinstance(match, Iterable)
            )
            match = (match,) if is_one else tuple(match)
            for each in match:
                if not _is_variable(each) and not hasattr(each, "weights"):
                    raise TypeError(
                        f"`match` must be a pattern, or variables or layers, but has {each!r}."
                    )
        object.__setattr__(self, "match", match)

    def _variables(self) -> list[AnyVariable]:
        """A layer has them only once it is built."""
        found = [var for x in self.match for var in ([x] if _is_variable(x) else x.weights)]
        return [shard for var in found for shard in (var.variables if is_sharded(var) else [var])]

    def _matches(self, variables: Sequence[AnyVariable]) -> list[bool]:
        if isinstance(self.match, str):
            return [bool(re.search(self.match, _path(var))) for var in variables]
        if isinstance(self.match, _Paths):
            return self.match.among(list(map(_path, variables)))
        keys = set(map(key, self._variables()))
        return [key(var) in keys for var in variables]


@dataclass(frozen=True)
class _Paths:
    """What a config keeps of a list of variables."""

    paths: list[str]

    def among(self, paths: list[str]) -> list[bool]:
        chosen: set[str] = set()
        for own, count in Counter(self.paths).items():
            # A model's name may lead a path before saving and not after, or the reverse.
            found = [path for path in paths if path == own] or [
                path for path in paths if path.endswith(f"/{own}") or own.endswith(f"/{path}")
            ]
            if len(found) > count:
                raise ValueError(
                    f"A group was saved with the path {own!r}, which fits {len(found)} variables "
                    f"and not {count}. Load with `compile=False` and compile again. To avoid this, "
                    "name the layers apart, or build the optimizer before saving."
                )
            chosen.update(found)
        return [path in chosen for path in paths]

    def __repr__(self) -> str:
        return f"the saved paths {self.paths}"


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
        self._members: list[int] = []  # For each variable its group's number, or -1.
        self._layout: str | None = None

    def resolve(self, variables: Sequence[AnyVariable]) -> None:
        if not variables or not self.groups or self._layout == layout_of(variables):
            return
        self._layout = layout_of(variables)
        matches = [group._matches(variables) for group in self.groups]
        self._members = [
            each.index(True) if any(each) else -1 for each in zip(*matches, strict=True)
        ]
        for number, found in enumerate(matches):
            if number not in self._members:
                problem = "only variables of earlier groups" if any(found) else "no variable"
                warnings.warn(
                    f"Group {number}, of {self.groups[number].match!r}, matches {problem}, so it "
                    f"has no effect. The first paths are {[_path(var) for var in variables[:5]]}.",
                    stacklevel=2,
                )

    @property
    def is_resolved(self) -> bool:
        return not self.groups or bool(self._members)

    def at(self, position: int) -> Group:
        number = self._members[position] if self.groups else -1
        return UNGROUPED if number < 0 else self.groups[number]

    def to_config(self) -> dict[str, Any]:
        groups = []
        for group in self.groups:
            match = group.match
            if not isinstance(match, str):
                match = (
                    match.paths
                    if isinstance(match, _Paths)
                    else list(map(_path, group._variables()))
                )
            groups.append({"match": match} | {name: getattr(group, name) for name in _SETTINGS})
        return {"groups": groups, "members": list(self._members), "layout": self._layout}

    @staticmethod
    def groups_in(config: dict[str, Any]) -> list[Group]:
        matches = [each["match"] for each in config["groups"]]
        matches = [match if isinstance(match, str) else _Paths(list(match)) for match in matches]
        return [
            Group(**each | {"match": m}) for each, m in zip(config["groups"], matches, strict=True)
        ]

    def restore(self, config: dict[str, Any]) -> None:
        self._members, self._layout = list(config["members"]), config["layout"]


def _is_variable(value: object) -> bool:
    return isinstance(value, keras.Variable | tf.Variable) or is_sharded(value)


def _path(variable: AnyVariable) -> str:
    return getattr(variable, "path", variable.name)
