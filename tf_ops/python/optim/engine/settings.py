"""What an optimizer's options say at one moment. Users may change them between steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import tensorflow as tf

from tf_ops.python.runtime.types import Scalar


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
    lazy: bool
    compact_state: bool
    stochastic_rounding: bool | None
    rounding_seed: int
