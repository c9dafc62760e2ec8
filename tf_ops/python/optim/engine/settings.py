"""What an optimizer's options say at one moment. Users may change them between steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import tensorflow as tf

from tf_ops.python.runtime.types import Scalar

Lazy: TypeAlias = bool | Literal["strict"]

# Stored, `True` means "strict", as it did up to version 0.2.0. So today's `True` is stored as this.
_BY_TURNS = "by_turns"


def checked_lazy(value: object) -> Lazy:
    """From what a constructor got, which may be a config's value."""
    if value not in (None, False, True, "strict", _BY_TURNS):
        raise ValueError(f'`lazy` must be False, True or "strict", but is {value!r}.')
    return "strict" if value == "strict" else bool(value)


def lazy_to_store(value: object) -> object:
    return _BY_TURNS if value is True else value


def lazy_as_stored(value: object) -> object:
    return "strict" if value and not isinstance(value, str) else value


class Clip(NamedTuple):
    kind: Literal["clipnorm", "global_clipnorm", "clipvalue"]
    limit: Scalar


class MovingAverage(NamedTuple):
    momentum: Scalar
    overwrite_frequency: int | None


@dataclass(frozen=True)
class Settings:
    """The options of one call of an optimizer.

    Attributes:
        keras_version: The two differ in how they clip slices and start a moving average.
        calls: Counts the calls so far, also those that only accumulated.
        steps: The updates so far.
        weight_decay: In float64, or None if there is none.
        decays: Whether a variable is not excluded from the decay.
        loss_scale: What the loss was multiplied by, if anything.
        compact_state: Whether slots have 16 bits.
        stochastic_rounding: Of 16-bit weights. None is as True, but allows Keras's own step.
    """

    keras_version: Literal[2, 3]
    calls: tf.Variable
    steps: tf.Variable | tf.Tensor
    learning_rate: Scalar
    weight_decay: tf.Tensor | None
    decays: Callable[[tf.Variable], bool]
    clip: Clip | None
    moving_average: MovingAverage | None
    accumulation_steps: int | None
    loss_scale: Scalar | None
    lazy: Lazy
    compact_state: bool
    stochastic_rounding: bool | None
    rounding_seed: int
