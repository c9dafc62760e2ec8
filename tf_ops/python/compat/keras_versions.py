"""The stock classes that older versions of Keras lack, or have as another algorithm."""

import inspect
from typing import Any

import keras


def stock_base(name: str, argument: str) -> Any:
    """The stock class if this Keras has it with that argument, and otherwise an empty class."""
    cls = getattr(keras.optimizers, name, None)
    if cls is not None and argument in inspect.signature(cls).parameters:
        return cls
    return type(f"Without{name}", (), {})
