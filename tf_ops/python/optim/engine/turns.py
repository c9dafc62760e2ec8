"""`lazy=True`: the rows outside the batch catch up on decay and `l2` by turns.

A table is cut into K blocks of rows, and each step is the turn of one block. Its rows that the
batch does not name then get K steps' worth at once. That needs no state but the step's number.
"""

import math
from dataclasses import replace

import tensorflow as tf

from tf_ops.python.optim.engine.algorithm import Step
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.engine.settings import Settings
from tf_ops.python.optim.options import Hyper, Options, PerVariable, values_of
from tf_ops.python.optim.step import Update
from tf_ops.python.runtime import gradients
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Scalar

_FEWEST = 7
_FOR_AN_UNKNOWN_SHAPE = 61


def count(var: tf.Variable) -> int:
    """K. Ten times the rows make a turn three times as long, and the wait for it too.

    It is odd, so that it seldom divides the number of batches in an epoch.
    """
    size = var.shape.num_elements()
    return _FOR_AN_UNKNOWN_SHAPE if size is None else max(_FEWEST, math.isqrt(size) // 64 | 1)


def are_taken(settings: Settings, group: Group, var: tf.Variable, has_l2: bool) -> bool:
    """Whether a variable with a sparse gradient has anything to catch up on."""
    return group.is_lazy(settings.lazy) is True and (has_l2 or group.decays(settings, var))


def rows_in_turn(var: tf.Variable, steps: tf.Tensor) -> tf.Tensor:
    """As the kernel chooses them. The last row stands in for any beyond the table."""
    turns = count(var)
    rows = tf.shape(var, tf.int64)[0] if var.shape[0] is None else var.shape[0]
    size = (rows + turns - 1) // turns
    return tf.minimum(
        tf.cast(steps, tf.int64) % turns * size + tf.range(size, dtype=tf.int64), rows - 1
    )


def take(own: Step, updates: list[Update], options: Options) -> tuple[list[Update], Options]:
    """The same updates and options, with the turns of the tables among them."""
    has_l2 = options.l2_penalty is not None
    turns = [
        count(each.var)
        if gradients.is_sparse(each.grad) and are_taken(own.settings, own.group, each.var, has_l2)
        else 0
        for each in updates
    ]
    if not any(turns):
        return updates, options
    steps = float64([float(max(each, 1)) for each in turns])
    decay, l2 = values_of(options.decay), steps * values_of(options.l2_penalty)
    clip = PerVariable(steps * values_of(options.clip_value)) if options.clip_penalty else None
    if own.algorithm.decays_as_l2 and own.settings.weight_decay is not None:
        has_l2, l2 = True, l2 + (steps - 1) * values_of(own.weight_decay()) / 2
    elif own.algorithm.decays_in_rule and own.settings.weight_decay is not None:
        share = tf.math.divide_no_nan(
            float64(own.lr) * values_of(own.weight_decay()), float64(own.algorithm.decay_damping)
        )
        decay, steps = (
            tf.minimum(share, 1),
            steps - has_l2,
        )  # A step of the rule decays once itself.
    in_turn = Options(
        turn=own.settings.steps,
        turn_decay=PerVariable(1 - (1 - decay) ** steps),
        turn_l2_penalty=_stable(l2, options.l2_penalty, own.lr) if has_l2 else None,
        turn_clip_value=clip,
    )
    return [replace(x, turns=k) for x, k in zip(updates, turns, strict=True)], options | in_turn


def _stable(l2: tf.Tensor, of_one_step: Hyper | None, lr: Scalar) -> PerVariable:
    """No more than takes a row to zero in plain descent. Beyond that, a turn would overshoot."""
    return PerVariable(tf.minimum(l2, tf.maximum(values_of(of_one_step), 0.5 / abs(float64(lr)))))
