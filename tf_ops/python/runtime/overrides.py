"""What a fused step cannot do: call a hook that a user has replaced, or update complex numbers."""

from collections.abc import Iterable
from typing import Any

from tf_ops.python.runtime import warn
from tf_ops.python.runtime.errors import ArgumentError

_LIBRARIES = ("tf_ops", "tensorflow", "keras", "tf_keras")

# Those of a v1 or Keras 2 optimizer, for one resource variable.
RESOURCE_HOOKS = (
    "_resource_apply_dense",
    "_resource_apply_sparse",
    "_resource_apply_sparse_duplicate_indices",
)

# What the stock hooks of those call for a sparse gradient.
SCATTER_HOOKS = ("_apply_sparse_shared", "_resource_scatter_add", "_resource_scatter_update")


def overridden(optimizer: Any, hooks: Iterable[str]) -> list[str]:
    """Those of `hooks` that the user has defined, on this optimizer or optimizer class."""
    cls = optimizer if isinstance(optimizer, type) else type(optimizer)
    owners = [base for base in cls.__mro__ if _package(base) not in _LIBRARIES]
    if optimizer is not cls:
        owners.append(optimizer)
    return [hook for hook in hooks if any(hook in vars(owner) for owner in owners)]


def is_twin(optimizer: Any) -> bool:
    """Whether the nearest class of ours has a stock class of its name, whose step it equals."""
    classes = type(optimizer).__mro__
    ours = next(cls for cls in classes if _package(cls) == "tf_ops")
    return any(cls.__name__ == ours.__name__ and _package(cls) != "tf_ops" for cls in classes)


def needs_stock_step(optimizer: Any, var: Any, sparse: bool = False) -> bool:
    """Whether a twin must leave this variable to its stock class. Other classes refuse it."""
    if not var.dtype.is_floating:
        problem = f"{var.name} has dtype {var.dtype.base_dtype.name}, which tf_ops' kernels lack"
        if not is_twin(optimizer):
            raise ArgumentError.saying(
                f"{problem}, and {type(optimizer).__name__} has no stock class to update it. "
                "No variable was changed."
            )
    elif sparse and (hooks := overridden(optimizer, SCATTER_HOOKS)) and is_twin(optimizer):
        problem = f"{type(optimizer).__name__} overrides {hooks[0]}"
    else:
        return False
    warn.once(optimizer, f"{problem}, so the stock class's own, slower step runs.")
    return True


def _package(cls: type) -> str:
    return cls.__module__.partition(".")[0]
