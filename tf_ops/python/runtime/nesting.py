"""Optimizers that hold others, such as wrappers and loss scaling."""

from collections.abc import Iterator
from typing import Any


def within(optimizer: Any) -> Iterator[Any]:
    """The optimizer, and all that it holds."""
    yield optimizer
    inner = [optimizer.inner_optimizer] if hasattr(optimizer, "inner_optimizer") else []
    for each in (*inner, *getattr(optimizer, "optimizers", ())):
        yield from within(each)
