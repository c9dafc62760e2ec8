"""Twins: our classes whose step equals that of a stock class, which they inherit from."""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from tf_ops.python.runtime import warn
from tf_ops.python.runtime.errors import ArgumentError
from tf_ops.python.runtime.overrides import overridden, package_of

Class = TypeVar("Class", bound=type)

_OURS: dict[type, type] = {}  # By the stock class.

# Those of a v1 or Keras 2 optimizer, for one resource variable.
RESOURCE_HOOKS = (
    "_resource_apply_dense",
    "_resource_apply_sparse",
    "_resource_apply_sparse_duplicate_indices",
)

# What the stock hooks of those call for a sparse gradient.
SCATTER_HOOKS = ("_apply_sparse_shared", "_resource_scatter_add", "_resource_scatter_update")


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
        base = next(each for each in order if "_follows_stock" in vars(each))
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
    """Among the front ends that have been imported."""
    return _OURS.get(stock)


def twin_for(optimizer: object, base: type) -> Any:
    """Our class for a stock optimizer of the front end that has this base class."""
    cls = type(optimizer)
    if cls not in _OURS:
        names = ", ".join(sorted(stock.__name__ for stock in _OURS if issubclass(stock, base)))
        raise TypeError(f"{cls.__module__}.{cls.__name__} has no twin. These have: {names}.")
    return _OURS[cls]


def is_twin(optimizer: object) -> bool:
    """Whether the nearest class of ours is one."""
    nearest = next(cls for cls in type(optimizer).__mro__ if package_of(cls) == "tf_ops")
    return nearest in _OURS.values()


def _lack_of(var: tf.Variable) -> str:
    return f"{var.name} has dtype {var.dtype.base_dtype.name}, which tf_ops' kernels lack"


def unsupported(optimizer: object, var: tf.Variable) -> Exception:
    return ArgumentError.saying(
        f"{_lack_of(var)}, and {type(optimizer).__name__} has no stock class to update it. "
        "No variable was changed."
    )


def needs_stock_step(optimizer: object, var: tf.Variable, sparse: bool = False) -> bool:
    """Whether a twin must leave this variable to its stock class. Other classes refuse it."""
    hooks = overridden(optimizer, SCATTER_HOOKS) if sparse else []
    if not var.dtype.is_floating:
        problem = _lack_of(var)
        if not is_twin(optimizer):
            raise unsupported(optimizer, var)
    elif hooks and is_twin(optimizer):
        problem = f"{type(optimizer).__name__} overrides {hooks[0]}"
    else:
        return False
    warn.once(optimizer, f"{problem}, so the stock class's own, slower step runs.")
    return True
