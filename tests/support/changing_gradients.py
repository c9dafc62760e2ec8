"""Prints by how many megabytes the named front ends' eager steps grow a warm process."""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import tensorflow as tf

from tf_ops import legacy, optimizers, train

OPTIMIZERS = {
    "keras": lambda: optimizers.Adam(clipnorm=1.0, use_ema=True),
    "legacy": lambda: legacy.Adam(global_clipnorm=1.0),
    "v1": train.AdamOptimizer,
}


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def growth(optimizer):
    random = np.random.default_rng(0)
    variables = [tf.Variable(tf.ones([3 + i, 2])) for i in range(40)]
    sparse = tf.IndexedSlices(tf.ones([2, 2]), tf.constant([0, 2]))
    grads = [tf.ones_like(var) if i % 3 else sparse for i, var in enumerate(variables)]
    for steps in (100, 250):
        before = resident_megabytes()
        for _ in range(steps):
            some = [grad if random.random() < 0.5 else None for grad in grads]
            optimizer.apply_gradients(zip(some, variables, strict=True))
    return resident_megabytes() - before


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tf.get_logger().setLevel("ERROR")
    for name in sys.argv[1:]:
        print(growth(OPTIMIZERS[name]()))
