"""Averages that are still the weights of the build, although those have been replaced since.

The step counter cannot tell, since users set it: to go on with a schedule, for one.
"""

import contextlib
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tf_ops.python.runtime.distribute import assign_to_copies, copies_of


class FreshAverages:
    """Knows the averages' first values, until a step is taken or traced."""

    def __init__(self) -> None:
        self._first: list[tuple[tf.Variable, tf.Variable, int]] = []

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

    @contextlib.contextmanager
    def following(self, var: tf.Variable, ids: tf.Tensor) -> Iterator[None]:
        """Around code that sets these rows of the variable and of its averages."""
        if not tf.executing_eagerly():  # Nothing tells when it will run.
            self.begin_training()
        own = [i for i, (_, each, _) in enumerate(self._first) if each is var]

        def of_rows(i: int) -> int:
            average = copies_of(self._first[i][0])[0].read_value()
            rows = np.unique(ids)
            return _fingerprint(tf.gather(average, rows[(rows >= 0) & (rows < len(average))]))

        before = list(map(of_rows, own))
        yield
        for i, old in zip(own, before, strict=True):
            average, _, first = self._first[i]
            self._first[i] = average, var, (first - old + of_rows(i)) % 2**64

    def begin_training(self) -> None:
        if self._first:
            self.catch_up()
            self._first = []


def _fingerprint(value: tf.Tensor | tf.Variable) -> int:
    """A sum over the rows, so that a change to some of them costs only those."""
    shape = tf.shape(value).numpy()
    if 0 in shape:
        return 0
    with tf.device("/CPU:0"):
        rows = tf.fingerprint(tf.reshape(value, [*shape[:1], -1] if len(shape) else [1, 1]))
    return int(rows.numpy().view(np.uint64).sum())
