"""`use_ema`: the moving average of the weights."""

from typing import TYPE_CHECKING

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.optim import step
from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.options import NO_OPTIONS, Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.runtime.dtypes import float64

if TYPE_CHECKING:
    from tf_ops.python.optim.keras3.state import OptimizerState


def options(optimizer: "OptimizerState") -> Options:
    """Those that make an update op advance the averages."""
    if not optimizer.use_ema:
        return NO_OPTIONS
    started = tf.cast(_has_started(optimizer), tf.float64)
    overwrite = None
    if optimizer.ema_overwrite_frequency:
        overwrite = tf.cast(_is_overwrite_due(optimizer), tf.float32)
    weight = 1 - started * float64(optimizer.ema_momentum)
    return Options(average_weight=weight, overwrite_average=overwrite)


def advance(optimizer: "OptimizerState", variables: list[tf.Variable]) -> None:
    """For variables that take no step in this call."""
    pairs, keep = _with_averages(optimizer, variables), Rule("keep")
    updates = [
        Update(keep, var, average=average) for var, average in pairs if var.dtype.is_floating
    ]
    if updates:
        step.apply(updates, options(optimizer))
    for var, average in pairs:
        if not var.dtype.is_floating:
            _advance_without_kernel(optimizer, var, average)


def finalize(optimizer: "OptimizerState", variables: list[tf.Variable]) -> None:
    """Sets the variables to their averages, unless no call has filled those."""
    pairs = _with_averages(optimizer, variables)

    def overwrite() -> None:
        for var, average in pairs:
            var.assign(tf.cast(average, var.dtype))

    if pairs:
        tf.cond(private_keras.calls(optimizer).value > 0, overwrite, lambda: None)


def _with_averages(
    optimizer: "OptimizerState", variables: list[tf.Variable]
) -> list[tuple[tf.Variable, tf.Variable]]:
    averaged = [
        var for var in variables if optimizer.use_ema and optimizer._has_slot(var, "average")
    ]
    return [(var, optimizer._slot(var, "average")) for var in averaged]


def _has_started(optimizer: "OptimizerState") -> tf.Tensor:
    return tf.not_equal(unwrap(optimizer.iterations), 0)


def _is_overwrite_due(optimizer: "OptimizerState") -> tf.Tensor:
    return tf.equal((unwrap(optimizer.iterations) + 1) % optimizer.ema_overwrite_frequency, 0)


def _advance_without_kernel(
    optimizer: "OptimizerState", var: tf.Variable, average: tf.Variable
) -> None:
    """For integers and complex numbers, with stock's promotion of types."""
    momentum = tf.cast(_has_started(optimizer), tf.float32) * optimizer.ema_momentum
    parts = keras.ops.multiply(momentum, average), keras.ops.multiply(1 - momentum, var)
    value = tf.cast(keras.ops.add(*parts), var.dtype)
    average.assign(value)
    if optimizer.ema_overwrite_frequency:
        var.assign(tf.where(_is_overwrite_due(optimizer), value, var))
