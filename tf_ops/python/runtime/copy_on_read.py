"""The mode of a variable in which each read of all of it makes a copy."""

import numpy as np
import tensorflow as tf

from tf_ops.python.runtime import devices
from tf_ops.python.runtime.distribute import copies_of


def is_on(var: tf.Variable) -> bool:
    """Only a CPU's memory shows it."""
    var = copies_of(var)[0]
    if devices.is_gpu(var.device) or not var.shape.num_elements():
        return False
    with tf.init_scope():
        first, second = (memoryview(tf.bitcast(var.read_value(), tf.uint8)) for _ in range(2))
    return not np.may_share_memory(first, second)


def switch_off(var: tf.Variable) -> None:
    for copy in copies_of(var):
        tf.raw_ops.DisableCopyOnRead(resource=copy.handle)
