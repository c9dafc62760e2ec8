"""Optimizers that hold others: our wrappers, loss scaling and Keras's `MultiOptimizer`."""

import keras

from tf_ops.python.compat import private_keras
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.runtime.types import TensorLike


def is_multi(optimizer: keras.Optimizer) -> bool:
    return isinstance(optimizer, getattr(keras.optimizers, "MultiOptimizer", ()))


def reset_rows(
    optimizer: keras.Optimizer, variable: AnyVariable, rows: TensorLike, values: TensorLike
) -> None:
    """In the optimizer that trains the variable, and in the wrappers around that."""
    tables = []
    while not hasattr(optimizer, "engine"):
        if is_multi(optimizer):
            optimizer = private_keras.optimizer_of(optimizer, variable)
        elif hasattr(optimizer, "inner_optimizer"):
            tables += [optimizer.slots] if hasattr(optimizer, "slots") else []
            optimizer = optimizer.inner_optimizer
        else:
            raise ValueError(
                f"Keras's {type(optimizer).__name__} cannot reset rows. Use its twin from "
                "tf_ops.optimizers, or `tf_ops.optimizers.fuse`."
            )
    name, state = type(optimizer).__name__, optimizer.variables
    optimizer.engine.reset_rows(name, state, variable, rows, values, tables)
