"""`@tf_ops.rule`."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import keras

from tf_ops.python.optim.custom.definition import Definition
from tf_ops.python.optim.custom.optimizers import KerasOptimizer, V1Optimizer, argument_properties


class CustomRule:
    """What `rule` makes of a function. Calling it calls that function.

    Attributes:
        keras: A Keras 3 optimizer class. Saved models know it by the function's name.
        v1: A `tf.compat.v1.train.Optimizer` class.
    """

    def __init__(self, function: Callable[..., Any], slots: Mapping[str, float]) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"`tf_ops.rule` decorates a plain function, not {function!r}.")
        functools.update_wrapper(self, function)
        self._definition = definition = Definition(function, slots)

        summary = f"The rule `{function.__name__}{inspect.signature(function)}` as an optimizer."

        def subclass(base: type, attribute: str, members: dict[str, Any]) -> Any:
            """Named so that pickle finds it."""
            names = {
                "__module__": function.__module__,
                "__qualname__": f"{function.__qualname__}.{attribute}",
            }
            own = {"_definition": definition, "__doc__": function.__doc__ or summary}
            return type(function.__name__, (base,), members | names | own)

        register = keras.saving.register_keras_serializable(package="tf_ops.rules")
        self.keras = register(subclass(KerasOptimizer, "keras", argument_properties(definition)))
        self.v1 = subclass(V1Optimizer, "v1", {})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._definition.function(*args, **kwargs)


def rule(
    function: Callable[..., Any] | None = None, /, *, slots: Mapping[str, float] | None = None
) -> Any:
    """Makes optimizers of a function that computes one step for one element.

    The function is `(var, grad, *slots, *, step, **hyperparameters)`, and returns the new variable
    and slots. It may use elementwise TensorFlow operations only. `step`, which is optional, counts
    from 1. A keyword whose value is a bool, a string, a tuple or None is passed as it is, and
    Python may branch on it.

    Args:
        function: For `@tf_ops.rule` without parentheses.
        slots: The initial value of each slot, by its name among the function's arguments.

    Raises:
        ValueError: With the line of the function that a rule cannot have.
    """
    if slots is not None and not isinstance(slots, Mapping):
        raise TypeError(f"`slots` must map names to initial values, but is {slots!r}.")
    if function is not None:
        return CustomRule(function, slots or {})
    return functools.partial(CustomRule, slots=slots or {})
