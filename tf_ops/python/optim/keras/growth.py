"""Stored state of a table that is keyed by raw ids, for a table that has grown since."""

from typing import Any

import numpy as np

from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.runtime import distribute, keyed
from tf_ops.python.runtime.nesting import within


def grown(optimizer: Any, stored: list[np.ndarray]) -> list[np.ndarray]:
    """`stored` has an array for each of the optimizer's variables.

    The rows that a slot gains keep their values. They are reset when they get an id.
    """
    engines = [each.engine for each in within(optimizer) if hasattr(each, "engine")]
    wrappers = [each.slots for each in within(optimizer) if hasattr(each, "slots")]
    tables = keyed.tables_of([var for each in engines for var in each.roster.variables()])
    growing = {
        id(array)
        for slots in (*(each.slots for each in engines), *wrappers)
        for table in tables
        for _, array in slots.of(table.shards[0])
    }
    return [
        np.concatenate([array, var.numpy()[len(array) :]])
        if id(distribute.shards_of(unwrap(var))[0]) in growing and _is_shorter(array, var)
        else array
        for array, var in zip(stored, optimizer.variables, strict=True)
    ]


def _is_shorter(array: np.ndarray, var: Any) -> bool:
    own, other = tuple(var.shape), array.shape
    return len(own) == len(other) and own[1:] == other[1:] and other[:1] < own[:1]
