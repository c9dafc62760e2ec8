"""The arrays of a map, as kernels/id_map/layout.h defines them, and what can be read off them."""

from typing import NamedTuple

import numpy as np

from tf_ops.python import gen_nn_ops

LARGEST_CAPACITY, LARGEST_MIN_COUNT, SAMPLES = 2_000_000_000, 1000, 1024
PADDING_ROW = -1
NAMES = ("counters", "records", "index", "sightings", "newcomers", "deletions")

# In a record's second word.
STATE_SHIFT, NEW, WRITTEN, HELD = 61, 2, 3, 4
_COUNT_SHIFT, _STEP_MASK = 49, 2**40 - 1

Arrays = dict[str, np.ndarray]  # By their `NAMES`.


class Counters(NamedTuple):
    """The first of them."""

    step: int
    phase: int
    updated: int
    swept: int
    lag: int
    held: int
    admitted: int
    evicted: int
    refused: int
    forgotten: int

    @classmethod
    def of(cls, array: np.ndarray) -> "Counters":
        return cls(*array[: len(cls._fields)].tolist())


def shapes(capacity: int, min_count: int) -> dict[str, tuple[int, ...]]:
    """They come to 44 bytes a row, and up to 60 with `min_count`."""
    lines = 1 if min_count == 1 else 1 << (max(capacity // 4, 256).bit_length() - 1)
    return {
        "counters": (24,),
        "records": (capacity + 1, 2),
        "index": (capacity // 4 + 16, 8),
        "sightings": (lines, 8),
        "newcomers": ((capacity + 1) // 2,),
        "deletions": (capacity // 2 + 1024, 2),
    }


def holding(ids: np.ndarray, shape: dict[str, tuple[int, ...]]) -> Arrays:
    """The arrays that are not zero in a map that has these ids in the rows from 1 on."""
    counters, records = (np.zeros(shape[name], np.int64) for name in ("counters", "records"))
    counters[[Counters._fields.index(name) for name in ("held", "admitted")]] = len(ids)
    records[1 : 1 + len(ids), 0] = ids
    records.view(np.uint64)[1 : 1 + len(ids), 1] = HELD << STATE_SHIFT | 1 << _COUNT_SHIFT
    return {"counters": counters, "records": records, "index": _index(records, shape)}


def grown(stored: Arrays, shape: dict[str, tuple[int, ...]]) -> Arrays:
    """The same map in arrays of these shapes, which are not smaller. Ids keep their rows."""
    if all(stored[name].shape == shape[name] for name in NAMES):
        return stored
    records, counters = padded(stored["records"], shape["records"][0]), stored["counters"].copy()
    lines, repeats = stored["sightings"], shape["sightings"][0] // len(stored["sightings"])
    return {
        "counters": counters,
        "records": records,
        "index": _index(records, shape),
        "sightings": np.tile(lines, (repeats, 1))
        if repeats
        else np.zeros(shape["sightings"], "i8"),
        "newcomers": padded(stored["newcomers"], shape["newcomers"][0]),
        "deletions": _in_ring_of(shape["deletions"][0], stored["deletions"], Counters.of(counters)),
    }


def padded(array: np.ndarray, rows: int) -> np.ndarray:
    """With zeros after its rows, up to so many."""
    result = np.zeros((rows, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    return result


def _index(records: np.ndarray, shape: dict[str, tuple[int, ...]]) -> np.ndarray:
    return gen_nn_ops.id_map_build_index(records, shape["index"][0]).numpy()


def _in_ring_of(size: int, ring: np.ndarray, counters: Counters) -> np.ndarray:
    """The places of deletions that the old ring has dropped get a step that no one may ask for."""
    result = np.zeros((size, 2), np.int64)
    result[: counters.evicted, 1] = counters.forgotten
    kept = np.arange(max(counters.evicted - len(ring), 0), counters.evicted)
    result[kept % size] = ring[kept % len(ring)]
    return result


def held(records: np.ndarray, after: int = -1) -> tuple[np.ndarray, np.ndarray]:
    """The ids that were used or changed after that step, and the row that a lookup gives each."""
    states = records[:, 1] >> STATE_SHIFT & 7
    rows = np.flatnonzero((states >= NEW) & (records[:, 1] & _STEP_MASK > after))
    return records[rows, 0], np.where(states[rows] >= WRITTEN, rows, 0)


def deleted(deletions: np.ndarray, after: int) -> np.ndarray:
    """The ids that were evicted after that step, each once. Some may have come back."""
    return np.unique(deletions[deletions[:, 1] > after, 0])
