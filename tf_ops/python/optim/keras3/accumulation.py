"""`gradient_accumulation_steps`."""

import functools
from typing import TYPE_CHECKING

import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.optim import step
from tf_ops.python.optim.keras3 import averaging
from tf_ops.python.optim.keras3.constraints import constrain
from tf_ops.python.optim.keras3.update import PreparedUpdate
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.types import Gradient, Scalar, Write

if TYPE_CHECKING:
    from tf_ops.python.optim.keras3.base import FusedKeras3


def accumulate(
    optimizer: "FusedKeras3",
    grads: list[Gradient],
    variables: list[tf.Variable],
    scale: Scalar | None,
) -> list[Write]:
    """Adds the gradients to the sums and, on every n-th call, takes a step with their means."""
    add = Rule("add", absent_rows="skip")
    pairs = zip(_sums(optimizer, variables), grads, strict=True)
    ops = step.apply([Update(add, total, grad) for total, grad in pairs], Options(grad_scale=scale))
    calls = private_keras.calls(optimizer).value + 1
    with tf.control_dependencies(ops):
        tf.cond(
            tf.equal(calls % optimizer.gradient_accumulation_steps, 0),
            lambda: _update(optimizer, variables),
            lambda: averaging.advance(optimizer, optimizer._built_variables()),
        )
    return ops


def _sums(optimizer: "FusedKeras3", variables: list[tf.Variable]) -> list[tf.Variable]:
    return [optimizer._slot(var, "gradient_accumulator") for var in variables]


def _update(optimizer: "FusedKeras3", present: list[tf.Variable]) -> None:
    """A variable without a gradient in this call steps too if an earlier call gave it one.

    Its sum shows that by not being zero, so there is no state beyond stock's.
    """
    absent = optimizer._built_variables(but=present)
    waiting = [
        var
        for var in absent
        if var.dtype.is_floating
        and not getattr(optimizer._keras_variable(var), "overwrite_with_gradient", False)
    ]
    variables = present + waiting
    sums = _sums(optimizer, variables)
    update = PreparedUpdate(optimizer, sums, variables, 1 / optimizer.gradient_accumulation_steps)
    ops = update.run(list(range(len(present))))
    for i, var in enumerate(waiting, len(present)):
        tf.cond(
            _has_nonzero(sums[i]),
            functools.partial(_update_one, optimizer, update, i, var),
            functools.partial(averaging.advance, optimizer, [var]),
        )
    averaging.advance(optimizer, optimizer._built_variables(but=variables))
    with tf.control_dependencies(ops):  # Or the sums would be copied, being still in use.
        _clear(_sums(optimizer, optimizer._built_variables()))


def _update_one(
    optimizer: "FusedKeras3", update: PreparedUpdate, position: int, var: tf.Variable
) -> None:
    update.run([position])
    constrain(optimizer, [var])


def _has_nonzero(total: tf.Variable) -> tf.Tensor:
    """Without a temporary of its size. NaN counts."""
    values = local_values(total)[0]
    return ~((tf.reduce_max(values) <= 0) & (tf.reduce_min(values) >= 0))


def _clear(sums: list[tf.Variable]) -> None:
    zero = Rule("zero")
    step.apply([Update(zero, total) for total in sums if total.dtype.is_floating])
    for total in sums:
        if not total.dtype.is_floating:
            total.assign(tf.zeros_like(total))
