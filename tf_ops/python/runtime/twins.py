"""The register of twins. A twin is our class that stands in for the stock class it extends."""

from collections.abc import Callable
from typing import Any, TypeVar

from tf_ops.python.compat.overrides import package_of

Class = TypeVar("Class", bound=type)

_OURS: dict[type, type] = {}  # By the stock class.


def twin_of(stock: type | None) -> Callable[[Class], Class]:
    """Registers a class as the twin of `stock`. None is a class that this version lacks.

    It checks the order of the bases. A front end's base class says in `_follows_stock` whether it
    comes after the stock class, whose constructor then passes our keywords on, or before it, so as
    to replace its hooks.
    """

    def register(cls: Class) -> Class:
        if stock is None:
            return cls
        order = cls.__mro__
        for base in (each for each in order if "_follows_stock" in vars(each)):
            follows = vars(base)["_follows_stock"]
            if stock not in order or (order.index(stock) < order.index(base)) != follows:
                raise TypeError(
                    f"{cls.__name__} must inherit from {stock.__name__} "
                    f"{'before' if follows else 'after'} {base.__name__}."
                )
        _OURS[stock] = cls
        return cls

    return register


def ours_for(stock: type) -> Any:
    """None if it has no twin among the modules that have been imported."""
    return _OURS.get(stock)


def stock_for(cls: type) -> Any:
    """The nearest stock class with a twin that this class is or extends, or None."""
    return next((base for base in cls.__mro__ if base in _OURS), None)


def twin_for(part: object, base: type) -> Any:
    """Our class for a stock object. The error lists the classes under `base` that have a twin."""
    cls = type(part)
    if cls not in _OURS:
        names = ", ".join(sorted(stock.__name__ for stock in _OURS if issubclass(stock, base)))
        raise TypeError(f"{cls.__module__}.{cls.__name__} has no twin. These have: {names}.")
    return _OURS[cls]


def fresh_twin(part: Any) -> Any:
    """A stock object's twin, made from its config. An object without a twin is returned."""
    ours = ours_for(type(part))
    return ours.from_config(part.get_config()) if ours else part


def is_twin(part: object) -> bool:
    """Whether the nearest class of ours is one."""
    nearest = next(cls for cls in type(part).__mro__ if package_of(cls) == "tf_ops")
    return nearest in _OURS.values()
