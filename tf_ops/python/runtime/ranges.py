"""The values that constructors accept, in the classes that have no stock twin to decide."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


@dataclass(frozen=True)
class Range:
    holds: Callable[[Any], bool]
    wanted: str

    def check(self, name: str, value: Any) -> None:
        """Tensors, variables, schedules and callables pass, as their values come later."""
        if isinstance(value, str) or (isinstance(value, numbers.Real) and not self.holds(value)):
            raise ValueError(f"`{name}` must be {self.wanted}, but is {value!r}.")


FINITE = Range(math.isfinite, "a finite number")
NOT_NEGATIVE = Range(lambda x: x >= 0, "zero or positive")
FINITE_FROM_ZERO = Range(lambda x: 0 <= x < math.inf, "finite, and zero or positive")
FRACTION = Range(lambda x: 0 <= x <= 1, "between 0 and 1")
BELOW_ONE = Range(lambda x: 0 <= x < 1, "at least 0 and below 1")  # The bias correction needs it.

# Rates and decay may be negative, as in stock: that is gradient ascent, or growth.
_BY_ARGUMENT = {
    **dict.fromkeys(["learning_rate", "base_lr", "min_lr", "alpha"], FINITE),
    **dict.fromkeys(["weight_decay", "weight_decay_rate"], FINITE),
    **dict.fromkeys(["beta_1", "beta_2", "beta_3", "beta1", "beta2"], BELOW_ONE),
    **dict.fromkeys(["beta", "momentum", "warmup_proportion"], FRACTION),
    **dict.fromkeys(["epsilon", "final_lr", "gamma", "total_steps", "warmup_steps"], NOT_NEGATIVE),
    **dict.fromkeys(["initial_accumulator_value", "trust_coefficient"], NOT_NEGATIVE),
    **dict.fromkeys(["l1_regularization_strength", "l2_regularization_strength"], NOT_NEGATIVE),
    **dict.fromkeys(
        ["base", "d0", "d_coef"], Range(lambda x: 0 < x < math.inf, "positive and finite")
    ),
    **dict.fromkeys(
        ["sync_period", "average_period"],
        Range(lambda x: x >= 1 and x % 1 == 0, "a whole number from 1"),
    ),
    "start_averaging": Range(lambda x: x >= 0 and x % 1 == 0, "a whole number from 0"),
    "slow_step_size": FRACTION,
    "growth_rate": Range(lambda x: x >= 1, "at least 1"),
    "sma_threshold": Range(lambda x: x >= 4, "at least 4, below which the rectifier is not real"),
}


def one_of(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"`{name}` must be {' or '.join(map(repr, choices))}, but is {value!r}.")
    return value


def in_range(**exceptions: Range) -> Callable[[Class], Class]:
    """Makes a class's constructor check its arguments, by their names."""
    ranges = _BY_ARGUMENT | exceptions

    def decorate(cls: Any) -> Any:
        construct, signature = cls.__init__, inspect.signature(cls.__init__)

        @functools.wraps(construct)
        def check_and_construct(*args: object, **kwargs: object) -> None:
            for name, value in [*zip(signature.parameters, args, strict=False), *kwargs.items()]:
                if name in ranges:
                    ranges[name].check(name, value)
            construct(*args, **kwargs)

        cls.__init__ = check_and_construct
        return cls

    return decorate
