"""`@tf_ops.rule`."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from keras.saving import register_keras_serializable

from tf_ops.python.optim.custom.definition import Definition
from tf_ops.python.optim.custom.v1 import V1Optimizer
from tf_ops.python.runtime import keras_names
from tf_ops.python.runtime.types import Config


class CustomRule:
    """What `rule` makes of a function. Calling it calls that function."""

    def __init__(
        self,
        function: Callable[..., Any],
        slots: Mapping[str, float | str],
        scalar: Mapping[str, float],
    ) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"`tf_ops.rule` decorates a plain function, not {function!r}.")
        functools.update_wrapper(self, function)
        self._definition = Definition(function, slots, scalar)
        keras_names.promise(f"tf_ops.rules>{function.__name__}", lambda: self.keras)

    @functools.cached_property
    def keras(self) -> Any:
        """A Keras 3 optimizer class. Saved models know it by the function's name."""
        from tf_ops.python.optim.custom.keras3 import Keras3Optimizer

        cls = self._subclass(Keras3Optimizer, "keras", Keras3Optimizer.properties(self._definition))
        return register_keras_serializable(package="tf_ops.rules")(cls)

    @functools.cached_property
    def keras2(self) -> Any:
        """A `tf_keras.optimizers.Optimizer` class. Use this attribute before you load a model."""
        from tf_ops.python.optim.custom.keras2 import Keras2Optimizer as Base

        cls = self._subclass(Base, "keras2", Base.properties(self._definition))
        return Base.saving.register_keras_serializable(package="tf_ops.rules")(cls)

    @functools.cached_property
    def v1(self) -> Any:
        """A `tf.compat.v1.train.Optimizer` class."""
        return self._subclass(V1Optimizer, "v1", {})

    def _subclass(self, base: type, attribute: str, members: Config) -> type:
        """Named so that pickle finds it."""
        function = self._definition.function
        summary = f"The rule `{function.__name__}{inspect.signature(function)}` as an optimizer."
        own = {
            "__module__": function.__module__,
            "__qualname__": f"{function.__qualname__}.{attribute}",
            "__doc__": f"{inspect.getdoc(function) or summary}\n\n{inspect.getdoc(base)}",
            "_definition": self._definition,
        }
        return type(function.__name__, (base,), members | own)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self._definition.function(*args, **kwargs)


def rule(
    function: Callable[..., Any] | None = None,
    /,
    *,
    slots: Mapping[str, float | str] | None = None,
    scalar_slots: Mapping[str, float] | None = None,
) -> Any:
    """Makes optimizers of a function that computes one step of one variable.

    The function is `(var, grad, *slots, *, step, **hyperparameters)`, and returns the new variable
    and slots. It may use elementwise TensorFlow operations, and sums, means, maxima and norms over
    the whole variable. `step`, which is optional, counts from 1. A keyword whose value is a bool, a
    string, a tuple or None is passed as it is, and Python may branch on it.

    The result's attributes `keras`, `keras2` and `v1` are optimizer classes.

    Args:
        function: For `@tf_ops.rule` without parentheses.
        slots: The initial value of each slot, by its name among the function's arguments: a
            number, or "var" for the weights.
        scalar_slots: Likewise, those that have one number for the whole variable.

    Raises:
        ValueError: With the line of the function that a rule cannot have.
    """
    for name, given in {"slots": slots, "scalar_slots": scalar_slots}.items():
        if given is not None and not isinstance(given, Mapping):
            raise TypeError(f"`{name}` must map names to initial values, but is {given!r}.")
    make = functools.partial(CustomRule, slots=slots or {}, scalar=scalar_slots or {})
    return make if function is None else make(function)
