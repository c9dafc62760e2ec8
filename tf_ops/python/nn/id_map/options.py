"""The arguments of a map, checked."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.id_map import layout
from tf_ops.python.nn.raw_ids import as_integers
from tf_ops.python.runtime.types import TensorLike

_OLDEST = 2**39  # The map counts 2**40 steps.


@dataclass(frozen=True, eq=False)
class Options:
    """`IdMap` documents them.

    Attributes:
        padding: `padding_id` as the ops take it: a list of none or one integer.
        vocabulary: As integers.
    """

    capacity: int
    min_count: int
    evict: str | None
    max_age: int | None
    padding_id: int | str | None
    padding: list[int]
    vocabulary: np.ndarray

    @property
    def reuses_rows(self) -> bool:
        return self.evict is not None or self.max_age is not None


def checked(
    capacity: int,
    min_count: int,
    evict: str | None,
    max_age: int | None,
    padding_id: int | str | None,
    vocabulary: TensorLike | None,
) -> Options:
    cure = " For more ids, give several tables a part of them each."
    capacity = whole("capacity", capacity, 1, layout.LARGEST_CAPACITY, cure)
    min_count = whole("min_count", min_count, 1, layout.LARGEST_MIN_COUNT)
    if evict not in ("lfu", "lru", None):
        raise ValueError(f'`evict` must be "lfu", "lru" or None, but is {evict!r}.')
    if isinstance(padding_id, bytes):
        padding_id = padding_id.decode()
    elif not isinstance(padding_id, str | None):
        padding_id = whole("padding_id", padding_id, -(2**63), 2**63 - 1)
    padding = [] if padding_id is None else _integers([padding_id]).tolist()
    ids = _integers([] if vocabulary is None else vocabulary)
    _check_vocabulary(ids, vocabulary, capacity, padding)
    return Options(capacity, min_count, evict, checked_age(max_age), padding_id, padding, ids)


def checked_age(max_age: int | None) -> int | None:
    return None if max_age is None else whole("max_age", max_age, 1, _OLDEST)


def whole(name: str, value: Any, least: int, most: int, cure: str = "") -> int:
    is_whole = isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0
    if not (is_whole and least <= value <= most):
        cure = cure if is_whole and value > most else ""
        raise ValueError(
            f"`{name}` must be a whole number from {least:,} to {most:,}, but is {value!r}.{cure}"
        )
    return int(value)


def _integers(ids: Any) -> np.ndarray:
    if isinstance(ids, str | bytes | set | dict):
        raise TypeError(f"`vocabulary` must be a sequence of ids, but is a {type(ids).__name__}.")
    if not np.size(ids):  # Whatever its dtype.
        return np.zeros(0, np.int64)
    with private_tf.eagerly():
        return as_integers(ids).numpy()


def _check_vocabulary(ids: np.ndarray, given: Any, capacity: int, padding: list[int]) -> None:
    if ids.ndim != 1:
        raise ValueError(f"`vocabulary` must be a vector of ids, but has shape {ids.shape}.")
    if len(ids) > capacity:
        raise ValueError(
            f"`vocabulary` has {len(ids):,} ids, but `capacity` is {capacity:,}. Raise that."
        )
    is_first = np.zeros(len(ids), bool)
    is_first[np.unique(ids, return_index=True)[1]] = True
    for faults, problem in (
        (~is_first, "repeats an id"),
        (np.isin(ids, padding), "has `padding_id`"),
    ):
        for i in np.flatnonzero(faults)[:1]:
            raise ValueError(f"`vocabulary` {problem}: {np.asarray(given)[i]} at position {i}.")
