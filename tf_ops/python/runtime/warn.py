"""Warnings that would otherwise come with every step."""

import inspect
import warnings
import weakref

_given: weakref.WeakKeyDictionary[object, set[str]] = weakref.WeakKeyDictionary()


def once(owner: object, message: str) -> None:
    """Once for each optimizer, loss or function, at the line that called into this package."""
    given = _given.setdefault(owner, set())
    if message in given:
        return
    given.add(message)
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("tf_ops."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
