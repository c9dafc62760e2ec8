"""The gradient as a tensor, for the optimizers that compute on it outside the update op."""

from dataclasses import replace

import tensorflow as tf

from tf_ops.python.optim.options import Options
from tf_ops.python.runtime import gradients
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.dtypes import compute_dtype, float64
from tf_ops.python.runtime.types import Gradient


def effective(grad: Gradient, var: tf.Variable, options: Options) -> tf.Tensor:
    """As a rule would see it under these options: dense, scaled, clipped and penalised."""
    values = gradients.densify(tf.cast(local_values(grad)[0], compute_dtype(var.dtype)), var)
    if options.grad_scale is not None:
        values *= tf.cast(float64(options.grad_scale), values.dtype)
    if options.clip_value is not None:
        limit = tf.cast(float64(options.clip_value), values.dtype)
        values = tf.clip_by_value(values, -limit, limit)
    if options.l2_penalty is not None:
        penalty = tf.cast(2 * float64(options.l2_penalty), values.dtype)
        values += penalty * tf.cast(local_values(var)[0], values.dtype)
    return values


def remaining(options: Options) -> Options:
    """Those that `effective` has not applied."""
    return replace(options, grad_scale=None, clip_value=None, l2_penalty=None)
