"""Functions of the step that several front ends share."""

from typing import Any

import tensorflow as tf

from tf_ops.python.step import float64


def warm_up_and_decay(
    lr: Any, step: tf.Tensor, total_steps: int, warmup_proportion: float, min_lr: float
) -> Any:
    """RAdam's rate: up from zero in a line, then down to `min_lr` at `total_steps`, if set."""
    if not total_steps:
        return lr
    lr, step = float64(lr), float64(step)
    warmup_steps = total_steps * warmup_proportion
    progress = tf.minimum((step - warmup_steps) / max(total_steps - warmup_steps, 1), 1)
    return tf.where(step <= warmup_steps, lr * step / warmup_steps, lr + (min_lr - lr) * progress)
