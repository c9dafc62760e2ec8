"""Finds the hooks that a user's subclass has replaced, since a fused step would pass them by."""

from collections.abc import Iterable
from typing import Any

_LIBRARIES = ("tf_ops", "tensorflow", "keras", "tf_keras")


def overridden(optimizer: Any, hooks: Iterable[str]) -> list[str]:
    """Those of `hooks` that come from neither tf_ops nor the framework."""

    def is_users(hook: str) -> bool:
        if hook in vars(optimizer):
            return True
        owner = next((cls for cls in type(optimizer).__mro__ if hook in vars(cls)), None)
        return owner is not None and owner.__module__.partition(".")[0] not in _LIBRARIES

    return [hook for hook in hooks if is_users(hook)]
