"""Rates and decay for one step."""

from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python.optim.options import Hyper, masked
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Scalar


def warm_up_and_decay(
    lr: Scalar, step: Scalar, total_steps: Scalar, warmup_proportion: Scalar, min_lr: Scalar
) -> Scalar:
    """RAdam's rate: up from zero in a line, then down to `min_lr` at `total_steps`, if set."""
    if not tf.is_tensor(total_steps) and not total_steps:
        return lr
    lr, step, min_lr = float64(lr), float64(step), float64(min_lr)
    total_steps = float64(total_steps)
    warmup_steps = total_steps * float64(warmup_proportion)
    progress = tf.minimum((step - warmup_steps) / tf.maximum(total_steps - warmup_steps, 1), 1)
    return tf.where(step <= warmup_steps, lr * step / warmup_steps, lr + (min_lr - lr) * progress)


def decoupled_decay(lr: Scalar, weight_decay: Scalar, decayed: Sequence[bool] = ()) -> Hyper:
    """The share that each variable loses in this step. `decayed` may be empty for all."""
    return masked(float64(lr) * float64(weight_decay), decayed)
