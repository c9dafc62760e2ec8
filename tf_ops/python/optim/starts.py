"""Slots that start at the weights."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf


def start_at_weights(is_first: tf.Tensor, pairs: Sequence[tuple[tf.Variable, tf.Variable]]) -> Any:
    """Copies each variable to its slot in the first step, as weights may be loaded after a build.

    Returns what a TensorFlow 1 graph must wait for.
    """
    if private_tf.in_xla():  # There a branch would copy the slots, while this joins the update.
        for slot, var in pairs:
            slot.assign(tf.where(is_first, tf.cast(var, slot.dtype), slot))
        return is_first

    def start() -> tf.Tensor:
        writes = [slot.assign(tf.cast(var, slot.dtype.base_dtype)) for slot, var in pairs]
        with tf.control_dependencies(writes):
            return tf.constant(True)

    return tf.cond(is_first, start, lambda: tf.constant(False))
