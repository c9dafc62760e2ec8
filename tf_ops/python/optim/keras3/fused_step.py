"""One call of `apply`, given the gradients summed over replicas."""

from contextlib import nullcontext
from typing import TYPE_CHECKING

import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.engine import accumulation, averaging
from tf_ops.python.optim.engine.constraints import constrain
from tf_ops.python.optim.engine.update import PreparedUpdate
from tf_ops.python.optim.step import checked
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Gradient, Scalar

if TYPE_CHECKING:
    from tf_ops.python.optim.keras3.base import FusedKeras3


def take(optimizer: "FusedKeras3", grads: list[Gradient], variables: list[tf.Variable]) -> None:
    factor = optimizer.loss_scale_factor
    scale = None if factor is None else 1 / float64(factor)
    with checked(grads, variables) if optimizer._writes_before_rule else nullcontext():
        take_scaled(optimizer, grads, variables, scale)


def take_scaled(
    optimizer: "FusedKeras3",
    grads: list[Gradient],
    variables: list[tf.Variable],
    scale: Scalar | None,
    squares: tf.Tensor | None = None,
) -> None:
    """The last two arguments are those of `PreparedUpdate`."""
    optimizer._private.fresh_averages.begin_training()
    if grads and optimizer.gradient_accumulation_steps:
        writes = accumulation.accumulate(optimizer, grads, variables, scale)
    else:
        writes = PreparedUpdate(optimizer, grads, variables, scale, squares).run() if grads else []
        with tf.control_dependencies(writes):
            averaging.advance(optimizer, optimizer._built_variables(but=variables))
            constrain(optimizer, variables, grads)
    with tf.control_dependencies(writes):
        private_keras.calls(optimizer).value.assign_add(1, read_value=False)
