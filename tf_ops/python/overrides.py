"""Finds the hooks that a user's subclass has replaced, since a fused step would pass them by."""

from collections.abc import Iterable
from typing import Any

_LIBRARIES = ("tf_ops", "tensorflow", "keras", "tf_keras")

# Those of a v1 or Keras 2 optimizer, for one resource variable.
RESOURCE_HOOKS = (
    "_resource_apply_dense",
    "_resource_apply_sparse",
    "_resource_apply_sparse_duplicate_indices",
)


def overridden(optimizer: Any, hooks: Iterable[str]) -> list[str]:
    """Those of `hooks` that the user has defined, on this optimizer or optimizer class."""
    cls = optimizer if isinstance(optimizer, type) else type(optimizer)
    owners = [base for base in cls.__mro__ if base.__module__.partition(".")[0] not in _LIBRARIES]
    if optimizer is not cls:
        owners.append(optimizer)
    return [hook for hook in hooks if any(hook in vars(owner) for owner in owners)]
