"""Gives a module that stands in for one of stock's all the names that it does not define."""

from collections.abc import Callable
from types import ModuleType
from typing import Any


def from_stock(
    stock: ModuleType, own: dict[str, Any]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of the module whose globals are `own`."""

    def get(name: str) -> Any:
        if name.startswith("_") or not hasattr(stock, name):
            raise AttributeError(f"module {own['__name__']!r} has no attribute {name!r}")
        return getattr(stock, name)

    def names() -> list[str]:
        return sorted({*own["__all__"], *(name for name in dir(stock) if not name.startswith("_"))})

    return get, names
