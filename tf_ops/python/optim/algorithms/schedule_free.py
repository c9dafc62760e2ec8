"""Schedule-free AdamW (Defazio et al., 2024), with the defaults of its authors' package."""

from typing import NamedTuple

import tensorflow as tf

from tf_ops.python.optim.algorithms.adam import Moments
from tf_ops.python.optim.options import Hyper
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Scalar


class Progress(NamedTuple):
    """What all variables share, in float64.

    Attributes:
        steps: How many steps it describes.
        is_training: 1 while the variables hold the training point y, and 0 while the average x.
        top_rate: The highest rate so far. A step's weight in the average is its square.
        total_weight: That of all steps.
    """

    steps: tf.Tensor
    is_training: tf.Tensor
    top_rate: tf.Tensor
    total_weight: tf.Tensor

    def after_step(self, steps: tf.Tensor, lr: Scalar) -> "Progress":
        """`steps` counts the earlier ones. With none, a run begins again."""
        steps = float64(steps)
        goes_on = tf.sign(steps)
        top = tf.maximum(goes_on * self.top_rate, float64(lr))
        return Progress(steps + 1, tf.ones_like(steps), top, goes_on * self.total_weight + top**2)


def warmed_up(lr: Scalar, step: tf.Tensor, warmup_steps: int) -> Scalar:
    return float64(lr) * tf.minimum(float64(step) / warmup_steps, 1) if warmup_steps > 0 else lr


def adamw(moments: Moments, weight_decay: Hyper, progress: Progress) -> Rule:
    """`progress` includes this step."""
    hypers = {
        "lr": moments.lr,
        "beta1": moments.beta1,
        "beta2": moments.beta2,
        "epsilon": moments.epsilon,
        "beta2_power": float64(moments.beta2) ** progress.steps,
        "weight_decay": weight_decay,
        "share": tf.math.divide_no_nan(progress.top_rate**2, progress.total_weight),
    }
    return Rule("schedule_free_adamw", hypers)


def switch(beta1: Scalar, to_training: bool, is_due: tf.Tensor) -> Rule:
    """From x to y = (1 - beta1) * z + beta1 * x, or back."""
    share = 1 - float64(beta1) if to_training else 1 - 1 / float64(beta1)
    return Rule("towards_z", {"share": share * float64(is_due)})
