"""What the public modules share."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tf_ops.python.runtime.types import Config

DEFINED_IN: dict[object, str] = {}  # The private module of each public class and function.


def publish(own: Config, *borrowed: str) -> None:
    """Calls `publish_in` for the module with these globals.

    `borrowed` names the classes and functions that belong to another public module.
    """
    for value in (own[name] for name in own["__all__"] if name not in borrowed):
        if inspect.isclass(value) or inspect.isfunction(value):
            publish_in(own["__name__"], value)


def publish_in(module: str, value: object) -> object:
    """Makes `help`, pickles and Keras's configs name this module, which will not move."""
    if value not in DEFINED_IN:
        DEFINED_IN[value], value.__module__ = value.__module__, module
    return value


def from_stock(
    stock: ModuleType, own: Config
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A `__getattr__` and a `__dir__` that give the module all of stock's other names."""

    def get(name: str) -> Any:
        if name.startswith("_") or not hasattr(stock, name):
            raise AttributeError(f"module {own['__name__']!r} has no attribute {name!r}")
        return getattr(stock, name)

    def names() -> list[str]:
        return sorted({*own["__all__"], *(name for name in dir(stock) if not name.startswith("_"))})

    return get, names
