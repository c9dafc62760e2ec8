"""`use_ema`: the moving average of the weights."""

import keras
import tensorflow as tf

from tf_ops.python.optim import step
from tf_ops.python.optim.engine.call import Call
from tf_ops.python.optim.engine.settings import MovingAverage, Settings
from tf_ops.python.optim.engine.slots import AVERAGE
from tf_ops.python.optim.options import NO_OPTIONS, Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Variables


def options(settings: Settings) -> Options:
    """Those that make an update op advance the averages."""
    average = settings.moving_average
    if average is None:
        return NO_OPTIONS
    kept = float64(average.momentum)
    if settings.keras_version == 3:  # Its first step replaces the average.
        kept *= tf.cast(tf.not_equal(settings.steps, 0), tf.float64)
    overwrite = _is_overwrite_due(average, settings.steps)
    overwrite = None if overwrite is None else tf.cast(overwrite, tf.float32)
    return Options(average_weight=1 - kept, overwrite_average=overwrite)


def advance(call: Call, variables: Variables) -> None:
    """For variables that take no step in this call. Keras 2 leaves their averages alone."""
    settings, keep = call.settings, Rule("keep")
    if settings.moving_average is None or settings.keras_version == 2:
        return
    pairs = _with_averages(call, variables)
    updates = [Update(keep, var, average=mean) for var, mean in pairs if var.dtype.is_floating]
    if updates:
        step.apply(updates, options(settings))
    for var, mean in pairs:
        if not var.dtype.is_floating:
            _advance_without_kernel(settings.moving_average, settings.steps, var, mean)


def finalize(call: Call, variables: Variables) -> None:
    """Sets the variables to their averages, unless no call has filled those."""
    pairs = _with_averages(call, variables)

    def overwrite() -> None:
        for var, average in pairs:
            var.assign(tf.cast(average, var.dtype))

    if pairs:
        tf.cond(call.settings.calls > 0, overwrite, lambda: None)


def _with_averages(call: Call, variables: Variables) -> list[tuple[tf.Variable, tf.Variable]]:
    averaged = (var for var in variables if call.slots.has(var, AVERAGE.name))
    return [(var, call.slots.get(var, AVERAGE.name)) for var in averaged]


def _is_overwrite_due(average: MovingAverage, steps: tf.Tensor) -> tf.Tensor | None:
    frequency = average.overwrite_frequency
    return tf.equal((steps + 1) % frequency, 0) if frequency else None


def _advance_without_kernel(
    average: MovingAverage, steps: tf.Tensor, var: tf.Variable, mean: tf.Variable
) -> None:
    """For integers and complex numbers, with stock's promotion of types."""
    momentum = tf.cast(tf.not_equal(steps, 0), tf.float32) * average.momentum
    parts = keras.ops.multiply(momentum, mean), keras.ops.multiply(1 - momentum, var)
    value, is_due = tf.cast(keras.ops.add(*parts), var.dtype), _is_overwrite_due(average, steps)
    mean.assign(value)
    if is_due is not None:
        var.assign(tf.where(is_due, value, var))
