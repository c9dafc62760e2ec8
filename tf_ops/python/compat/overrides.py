"""Which hooks a user has replaced. A fused step could not call those."""

from collections.abc import Iterable
from typing import Any

_LIBRARIES = ("tf_ops", "tensorflow", "keras", "tf_keras")


def overridden(optimizer: Any, hooks: Iterable[str]) -> list[str]:
    """Those of `hooks` that the user has defined, on this optimizer or optimizer class."""
    cls = optimizer if isinstance(optimizer, type) else type(optimizer)
    owners = [base for base in cls.__mro__ if package_of(base) not in _LIBRARIES]
    if optimizer is not cls:
        owners.append(optimizer)
    return [hook for hook in hooks if any(hook in vars(owner) for owner in owners)]


def package_of(definition: object) -> str:
    """Of a class or function."""
    return (getattr(definition, "__module__", None) or "").partition(".")[0]
