"""Averages that are still the weights of the build, although those have been replaced since.

The step counter cannot tell, since users set it: to go on with a schedule, for one.
"""

import tensorflow as tf

from tf_ops.python.runtime.distribute import assign_to_copies, copies_of


class FreshAverages:
    """Knows the averages' first values, until a step is taken or traced."""

    def __init__(self) -> None:
        self._first: list[tuple[tf.Variable, tf.Variable, bytes]] = []

    def add(self, average: tf.Variable, var: tf.Variable) -> None:
        """For one that starts at the variable's value. A checkpoint may have filled it by now."""
        with tf.init_scope():
            if tf.executing_eagerly() and copies_of(var)[0].is_initialized():
                first = _fingerprint(tf.cast(copies_of(var)[0], average.dtype))
                self._first.append((average, var, first))

    def catch_up(self) -> None:
        """If no average has been trained or loaded, each takes its variable's value."""
        with tf.init_scope():
            known = self._first
            if all(_fingerprint(copies_of(average)[0]) == first for average, _, first in known):
                self._first = []
                for average, var, _ in known:
                    assign_to_copies(average, copies_of(var)[0])
                    self.add(average, var)

    def begin_training(self) -> None:
        if self._first:
            self.catch_up()
            self._first = []


def _fingerprint(value: tf.Tensor | tf.Variable) -> bytes:
    with tf.device("/CPU:0"):
        return tf.fingerprint(tf.reshape(value, [1, -1])).numpy().tobytes()
