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
_ATTRIBUTES = ("stochastic", "clip_penalty")


@dataclass(frozen=True)
class Options:
    """The options of ResourceApplyRule, whose documentation has the formulas. None is off.

    Attributes:
        stochastic: The 16-bit arrays that round so, with noise from the `rounding` values.
    """

    grad_scale: Hyper | None = None
    clip_value: Hyper | None = None
    l2_penalty: Hyper | None = None
    decay: Hyper | None = None
    average_weight: Hyper | None = None
    overwrite_average: Hyper | None = None
    rounding_seed: Hyper | None = None
    rounding_step: Hyper | None = None
    turn: Hyper | None = None
    turn_decay: Hyper | None = None
    turn_l2_penalty: Hyper | None = None
    turn_clip_value: Hyper | None = None
    stochastic: tuple[Rounded, ...] = ()
    clip_penalty: bool = False

    def numbers(self) -> dict[str, Hyper]:
        """Those in use, by the op's names."""
        return {k: v for k, v in vars(self).items() if v is not None and k not in _ATTRIBUTES}

    def __or__(self, other: "Options") -> "Options":
        changes: Config = {k: getattr(other, k) or getattr(self, k) for k in _ATTRIBUTES}
        changes |= other.numbers()
        return replace(self, **changes)

    def at(self, positions: int | list[int]) -> "Options":
        """Those of some of a step's updates. For one position, all values are scalars."""
        picked: Config = {}
        for name, value in self.numbers().items():
            if isinstance(value, PerVariable):
                values = tf.gather(float64(value.values), positions)
                picked[name] = values if isinstance(positions, int) else PerVariable(values)
        return replace(self, **picked)


NO_OPTIONS = Options()


def values_of(value: Hyper | None) -> tf.Tensor:
    """A float64 scalar or vector. An option that is off gives zero."""
    return float64(
        value.values if isinstance(value, PerVariable) else 0.0 if value is None else value
    )


def masked(value: Scalar, mask: Sequence[bool]) -> Hyper:
    """A hyperparameter that is zero for the updates whose `mask` is false."""
    if all(mask):
        return value
    return PerVariable(float64(value) * float64([float(on) for on in mask]))
