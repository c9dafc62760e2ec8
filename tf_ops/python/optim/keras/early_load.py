"""State from a Keras file that arrives before the optimizer is built. Keras would drop it."""

import warnings
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.keras import growth
from tf_ops.python.runtime.distribute import assign_to_shards, copies_of, shards_of
from tf_ops.python.runtime.types import Config


class WaitingState:
    """It stands in for the optimizer's `build`, and loads the arrays once all of that has run.

    The program's learning rate stays, as it would in stock.
    """

    def __init__(
        self, optimizer: keras.Optimizer, stored: Config, then: Callable[[], None]
    ) -> None:
        self._optimizer, self._then = optimizer, then
        self._arrays = [np.array(stored[str(i)]) for i in range(len(stored))]
        vars(optimizer)["build"] = self

    @classmethod
    def of(cls, optimizer: keras.Optimizer) -> "WaitingState | None":
        found = vars(optimizer).get("build")
        return found if isinstance(found, cls) else None

    def cancel(self) -> None:
        del vars(self._optimizer)["build"]

    def save(self, store: Config) -> None:
        own = self._optimizer.variables
        is_wrapper = hasattr(self._optimizer, "inner_optimizer")  # Its inner one saves the rate.
        for i, array in enumerate(self._arrays):
            is_rate = not is_wrapper and i < len(own) and own[i] is self._optimizer.learning_rate
            store[str(i)] = own[i].numpy() if is_rate else array

    def __call__(self, *args: object, **kwargs: object) -> None:
        self.cancel()
        self._optimizer.build(*args, **kwargs)
        variables = list(map(unwrap, self._optimizer.variables))
        if len(variables) == len(self._arrays):
            with tf.init_scope():
                self._arrays = growth.grown(self._optimizer, self._arrays)
        if [tuple(var.shape) for var in variables] != [array.shape for array in self._arrays]:
            warnings.warn(
                "The weights file has the optimizer's state for other variables. It starts anew.",
                stacklevel=2,
            )
            return
        with tf.init_scope():
            rate = unwrap(self._optimizer.learning_rate)
            for var, array in zip(variables, self._arrays, strict=True):
                if var is not rate:
                    assign_to_shards(shards_of(var), array)
                elif copies_of(var)[0].numpy() != array:
                    own = copies_of(var)[0].numpy()
                    warnings.warn(
                        "Training resumes from the optimizer's state in the weights file, at your "
                        f"rate of {own:g} and not the stored {array:g}. For the stored rate, build "
                        "the optimizer before loading. To start anew, load before you compile.",
                        stacklevel=2,
                    )
            self._then()
