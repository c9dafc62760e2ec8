"""A user's function as a rule: its slots, its hyperparameters and its program."""

import inspect
import numbers
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops.python.optim import step
from tf_ops.python.optim.custom.trace import error_at, hyper_name, trace
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.types import Config, Scalar

AT_WEIGHTS = "var"  # As a slot's initial value.
OWN_RATE = object()  # As an optimizer's learning rate: the rule's default.


def with_rate(learning_rate: object, kwargs: Config) -> Config:
    return kwargs if learning_rate is OWN_RATE else kwargs | {"learning_rate": learning_rate}


def graph_name(name: str) -> str:
    """A Python name as one that TensorFlow's scopes and variables can have."""
    escaped = name.encode("ascii", "backslashreplace").decode()
    return re.sub(r"[^\w]", "", escaped).lstrip("_") or "rule"


class Definition:
    """Attributes:
    slots: Each slot's initial value, in the order of the function's arguments.
    at_weights: Those that start at the weights.
    scalar: Those that have one value for the whole variable.
    defaults: Of the keyword arguments but `step`. `inspect.Parameter.empty` stands for none.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        slots: Mapping[str, float | str],
        scalar: Mapping[str, float],
    ) -> None:
        self.function, self.name, self.scalar = function, function.__name__, list(scalar)
        for name, start in scalar.items():
            if name in slots or not isinstance(start, numbers.Real):
                self._refuse(f"The scalar slot {name!r} needs a name of its own, and a number.")
        slots = {**slots, **scalar}
        parameters = inspect.signature(function).parameters.values()
        arrays = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
        keywords = {p.name: p.default for p in parameters if p.kind == p.KEYWORD_ONLY}
        if (
            len(arrays) + len(keywords) < len(parameters)
            or len(arrays) < 2
            or (sorted(arrays[2:]) != sorted(slots))
        ):
            self._refuse(
                f"The arguments must be the variable, the gradient and the slots {list(slots)}, "
                "and then, after a `*`, `step` and the hyperparameters."
            )
        if "name" in keywords:
            self._refuse("`name` is the optimizer's name, so it cannot be a hyperparameter.")
        for slot, value in slots.items():
            if not isinstance(value, numbers.Real) and not (
                isinstance(value, str) and value == AT_WEIGHTS
            ):
                self._refuse(
                    f'The initial value of slot {slot!r} must be a number, or "var" for the '
                    f"weights, not {value!r}."
                )
        self.slots = {name: slots[name] for name in arrays[2:]}
        self.at_weights = [name for name, value in self.slots.items() if value == AT_WEIGHTS]
        self.defaults = {name: value for name, value in keywords.items() if name != "step"}
        self._counts = "step" in keywords
        self._programs: dict[Any, list[str]] = {}
        self.default_program()  # So that its faults show where it is defined.

    def start(self, slot: str) -> float:
        """The number that a slot is made with."""
        return 0.0 if slot in self.at_weights else float(self.slots[slot])

    def default_program(self) -> list[str] | None:
        """None for a rule that can be tried only once an optimizer gives it its values."""
        if any(v is None or v is inspect.Parameter.empty for v in self.defaults.values()):
            return None
        return self._program(_flags(self.defaults), tf.float32)

    def complete(self, given: Config) -> Config:
        """Takes the rule's arguments out of `given`, and returns them with the defaults."""
        values = {name: given.pop(name, default) for name, default in self.defaults.items()}
        for name, value in values.items():
            if value is inspect.Parameter.empty:
                raise TypeError(f"The rule {self.name} needs the argument `{name}`.")
        self._program(_flags(values), tf.float32)
        return values

    def rule(self, values: Mapping[str, Any], count: Scalar, dtype: tf.DType) -> Rule:
        """For one step, the `count`-th, with arithmetic in `dtype`."""
        flags = _flags(values)
        hypers = {name: value for name, value in values.items() if name not in flags}
        hypers |= {"step": count} if self._counts else {}
        named = {hyper_name(name): value for name, value in hypers.items()}
        return Rule(self.name, named, program=self._program(flags, dtype))

    def _program(self, flags: Config, dtype: tf.DType) -> list[str]:
        key = repr(flags), dtype
        if key not in self._programs:
            hypers = [name for name in self.defaults if name not in flags]
            if self._counts:
                hypers.append("step")
            kinds: dict[str, list[str]] = {name: [] for name in self.slots}
            kinds |= {name: ["wide"] for name in self.at_weights}
            kinds |= {name: ["scalar"] for name in self.scalar}
            lines = trace(self.function, kinds, hypers, flags, dtype)
            self._check(lines, hypers)
            self._programs[key] = lines
        return self._programs[key]

    def _check(self, lines: list[str], hypers: list[str]) -> None:
        """The op's shape function applies the kernel's limits."""
        values = dict.fromkeys(map(hyper_name, hypers), 0.0)
        with tf.Graph().as_default():
            var, *slots = (tf.Variable(0.0) for _ in range(1 + len(self.slots)))
            try:
                step.apply([step.Update(Rule(self.name, values, program=lines), var, 0.0, slots)])
            except ValueError as error:
                self._refuse(f"This rule is too large: {str(error).partition(' for ')[0]}")

    def _refuse(self, problem: str) -> None:
        code = self.function.__code__
        raise error_at(code.co_filename, code.co_firstlineno, problem) from None


def _flags(values: Mapping[str, Any]) -> Config:
    """Those that are not numbers, so that the function gets them as they are."""
    kinds = bool | np.bool_ | str | tuple | list | None
    return {name: value for name, value in values.items() if isinstance(value, kinds)}
