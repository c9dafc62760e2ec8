"""The algorithms that wrap an optimizer, and now and then move an average towards the weights."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.optim import noise, step
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Scalar

Pairs = Sequence[tuple[tf.Variable, tf.Variable]]  # Each average, and its variable.


def is_sync_due(steps: tf.Tensor, period: int) -> tf.Tensor:
    """Lookahead's, once so many steps are done."""
    return tf.equal(steps % period, 0)


def sync(
    pairs: Pairs, slow_step_size: Scalar, steps: tf.Tensor, seed: int | None = 0
) -> list[tf.Operation]:
    """With a `seed` of None, 16-bit weights round to the nearest value."""
    options = Options(average_weight=slow_step_size, overwrite_average=1.0)
    if seed is not None and noise.narrow([var for _, var in pairs]):
        # The minus keeps it apart from the step's noise.
        options |= noise.options(["var"], seed, range(-len(pairs), 0), steps)
    return _move(pairs, options)


def is_snapshot_due(steps: tf.Tensor, start: int, period: int) -> tf.Tensor:
    """SWA's, likewise."""
    return (steps > start) & tf.equal((steps - 1 - start) % period, 0)


def add_snapshot(pairs: Pairs, earlier: Scalar) -> list[tf.Operation]:
    """`earlier` counts those that the means hold."""
    return _move(pairs, Options(average_weight=1 / (float64(earlier) + 1)))


def _move(pairs: Pairs, options: Options) -> list[tf.Operation]:
    keep = Rule("keep")
    return step.apply([step.Update(keep, var, average=mean) for mean, var in pairs], options)


def end_with_snapshot(pairs: Pairs, earlier: Scalar) -> list[Any]:
    """Gives the variables SWA's means, with their present values as one more snapshot.

    `earlier` is infinite if the means hold those already. A second call changes nothing.
    """
    with tf.control_dependencies(add_snapshot(pairs, earlier)):
        return [var.assign(tf.cast(mean, var.dtype)) for mean, var in pairs]
