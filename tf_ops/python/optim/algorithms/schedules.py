"""Functions of the step that several front ends share."""

from typing import Any

import tensorflow as tf

from tf_ops.python.optim.step import float64


def warm_up_and_decay(
    lr: Any, step: tf.Tensor, total_steps: Any, warmup_proportion: Any, min_lr: Any
) -> Any:
    """RAdam's rate: up from zero in a line, then down to `min_lr` at `total_steps`, if set."""
    if not tf.is_tensor(total_steps) and not total_steps:
        return lr
    lr, step, total_steps, min_lr = map(float64, (lr, step, total_steps, min_lr))
    warmup_steps = total_steps * float64(warmup_proportion)
    progress = tf.minimum((step - warmup_steps) / tf.maximum(total_steps - warmup_steps, 1), 1)
    return tf.where(step <= warmup_steps, lr * step / warmup_steps, lr + (min_lr - lr) * progress)
