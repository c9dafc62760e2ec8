"""State from a Keras file that arrives before the optimizer is built. Keras would drop it."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.runtime.distribute import copies_of


def after_the_build(optimizer: Any, stored: dict[str, Any], then: Callable[[], None]) -> None:
    """Loads the arrays, which `stored` has by their numbers, once the whole `build` has run."""
    arrays = [np.array(stored[str(i)]) for i in range(len(stored))]

    def build(*args: Any, **kwargs: Any) -> None:
        del vars(optimizer)["build"]
        optimizer.build(*args, **kwargs)
        with tf.init_scope():
            if _assign(optimizer, arrays):
                then()

    vars(optimizer)["build"] = build


def _assign(optimizer: Any, arrays: list[np.ndarray]) -> bool:
    """The program's learning rate stays, as it would in stock."""
    variables = list(map(unwrap, optimizer.variables))
    if [tuple(var.shape) for var in variables] != [array.shape for array in arrays]:
        warnings.warn(
            "The weights file has the optimizer's state for other variables, so it starts anew.",
            stacklevel=2,
        )
        return False
    rate = unwrap(optimizer.learning_rate)
    for var, array in zip(variables, arrays, strict=True):
        copies = copies_of(var)
        if var is not rate:
            for copy in copies:
                copy.assign(tf.cast(array, copy.dtype))
        elif copies[0].numpy() != array:
            warnings.warn(
                f"Training resumes from the optimizer's state in the weights file, at your rate "
                f"of {copies[0].numpy():g} and not the stored {array:g}. For the stored rate, "
                "build the optimizer before loading. To start anew, load before you compile.",
                stacklevel=2,
            )
    return True
