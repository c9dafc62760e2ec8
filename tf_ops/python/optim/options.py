"""What an update op can do before and after any rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import tensorflow as tf

from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Config, Scalar


@dataclass(frozen=True)
class PerVariable:
    """A hyperparameter with one value for each of the updates of a step."""

    values: tf.Tensor | Sequence[float]


Hyper: TypeAlias = Scalar | PerVariable
Rounded: TypeAlias = Literal["var", "slots"]


@dataclass(frozen=True)
class Options:
    """The options of ResourceApplyRule, whose documentation has the formulas. None is off.

    Attributes:
        stochastic: The 16-bit arrays that round so, with noise from the two values before it.
    """

    grad_scale: Hyper | None = None
    clip_value: Hyper | None = None
    l2_penalty: Hyper | None = None
    decay: Hyper | None = None
    average_weight: Hyper | None = None
    overwrite_average: Hyper | None = None
    rounding_seed: Hyper | None = None
    rounding_step: Hyper | None = None
    stochastic: tuple[Rounded, ...] = ()

    def numbers(self) -> dict[str, Hyper]:
        """Those in use, by the op's names."""
        return {k: v for k, v in vars(self).items() if v is not None and k != "stochastic"}

    def __or__(self, other: "Options") -> "Options":
        return replace(self, **other.numbers(), stochastic=other.stochastic or self.stochastic)

    def at(self, positions: int | list[int]) -> "Options":
        """Those of some of a step's updates. For one position, all values are scalars."""
        picked: Config = {}
        for name, value in self.numbers().items():
            if isinstance(value, PerVariable):
                values = tf.gather(float64(value.values), positions)
                picked[name] = values if isinstance(positions, int) else PerVariable(values)
        return replace(self, **picked)


NO_OPTIONS = Options()


def masked(value: Scalar, mask: Sequence[bool]) -> Hyper:
    """A hyperparameter that is zero for the updates whose `mask` is false."""
    if all(mask):
        return value
    return PerVariable(float64(value) * float64([float(on) for on in mask]))
