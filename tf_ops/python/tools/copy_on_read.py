"""The mode of a variable in which each read of all of it makes a copy."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_ops.python.runtime import devices
from tf_ops.python.tools.timing import Step


def is_on(var: tf.Variable) -> bool:
    """Only a CPU's memory shows it."""
    if devices.is_gpu(var.device) or not var.shape.num_elements():
        return False
    first, second = (memoryview(tf.bitcast(var.read_value(), tf.uint8)) for _ in range(2))
    return not np.may_share_memory(first, second)


def switching_off(variables: Sequence[tf.Variable], step: Step) -> Step:
    """The step, after which the mode is off again."""

    def run() -> None:
        step()
        for var in variables:
            tf.raw_ops.DisableCopyOnRead(resource=var.handle)

    return run
