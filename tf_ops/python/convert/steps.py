"""Wraps one model's `train_step` and `test_step` in contexts, which act while a step is traced.

Nothing else of the model changes, so it predicts, saves and exports as before.
"""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any, Protocol

import keras

from tf_ops.python.compat.private_tf import call_users_code, forget_traces
from tf_ops.python.optim.keras.optimizer import WAS_LAZY

_STEPS = ("train_step", "test_step")
_PATCHED = (*_STEPS, "__deepcopy__")


class Wrapping(Protocol):
    def around(self, data: object, training: bool) -> contextlib.AbstractContextManager[None]:
        """The context of one step."""

    def repeat_on(self, copy: keras.Model) -> None:
        """Does to a deep copy of the model what was done to the model."""


def wrappings_of(model: keras.Model) -> dict[str, Wrapping]:
    steps = _steps_of(model)
    return dict(steps.wrappings) if steps else {}


def own_step(model: keras.Model, name: str) -> Any:
    """The function behind the model's method of that name, apart from any wrapping."""
    steps = _steps_of(model)
    own = steps.own if steps and name in _STEPS else vars(model)
    return own.get(name) or getattr(type(model), name)


def wrap(model: keras.Model, name: str, wrapping: Wrapping | None) -> None:
    """Sets the wrapping of that name, or with None removes it."""
    steps, own = _steps_of(model), vars(model)
    wrappings = {k: v for k, v in (wrappings_of(model) | {name: wrapping}).items() if v is not None}
    if steps:
        for each in _PATCHED:
            if getattr(own.get(each), "__self__", None) is steps:
                del own[each]
        own.update({k: v for k, v in steps.own.items() if k not in own})
    forget_traces(model)
    if wrappings:
        steps = _Steps(model, wrappings)
        own.update(train_step=steps.train_step, test_step=steps.test_step)
        if isinstance(model, keras.Model):
            own["__deepcopy__"] = steps.copy_model
    model.train_function = model.test_function = None


def snapshot(model: keras.Model) -> Callable[[], None]:
    """A function that puts back the model's wrappings, and the steps that it has traced."""
    names = (*_PATCHED, "train_function", "test_function")
    before = {name: vars(model)[name] for name in names if name in vars(model)}

    def restore() -> None:
        for name in names:
            vars(model).pop(name, None)
        forget_traces(model)
        vars(model).update(before)

    return restore


def _steps_of(model: keras.Model) -> "_Steps | None":
    found = getattr(vars(model).get("train_step"), "__self__", None)
    return found if isinstance(found, _Steps) else None


class _Steps:
    """`own` has the steps that the user had set on this one object."""

    def __init__(self, model: keras.Model, wrappings: dict[str, Wrapping]) -> None:
        self._model, self.wrappings = model, wrappings
        self.own = {name: vars(model)[name] for name in _STEPS if name in vars(model)}

    def train_step(self, *args: object, **kwargs: object) -> object:
        return self._step("train_step", args, kwargs)

    def test_step(self, *args: object, **kwargs: object) -> object:
        return self._step("test_step", args, kwargs)

    def _step(self, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        model, data = self._model, next(iter([*args, *kwargs.values()]), None)
        step = self.own.get(name) or getattr(type(model), name).__get__(model, type(model))
        with contextlib.ExitStack() as stack:
            for wrapping in self.wrappings.values():
                stack.enter_context(wrapping.around(data, name == "train_step"))
            return call_users_code(step, *args, **kwargs)

    def copy_model(self, memo: dict[int, object]) -> keras.Model:
        """Keras copies a model by saving and loading it, which knows nothing of us."""
        load, arguments = self._model.__reduce__()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", WAS_LAZY)
            copy = load(*arguments)
        for wrapping in self.wrappings.values():
            wrapping.repeat_on(copy)
        return copy
