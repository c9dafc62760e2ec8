"""From a row to its figures and verdicts."""

import functools
from dataclasses import dataclass

import keras
import tensorflow as tf

from tf_ops.python.tools.bench import memory
from tf_ops.python.tools.bench.row import OURS, Row
from tf_ops.python.tools.bench.sizes import size
from tf_ops.python.tools.timing import Step, time_in_turns

_STREAM, _STREAM_ELEMENTS = "stream", size(100_000_000, 1000)


@dataclass(frozen=True)
class Figures:
    """One contestant's. `ratio` is its time over ours, and `targets` says which were met."""

    seconds: float
    first_seconds: float
    peak_bytes: int
    ratio: float
    targets: dict[str, bool]


@dataclass(frozen=True)
class Result:
    """Both rates are in bytes a second, and None for a row that memory does not bound."""

    name: str
    contestants: dict[str, Figures]
    rate: float | None
    bandwidth: float | None


@functools.cache
def _stream() -> Step:
    """Stock's `a += b`, which moves 12 bytes an element and computes next to nothing."""
    a, b = tf.Variable(tf.fill([_STREAM_ELEMENTS], 1.0)), tf.fill([_STREAM_ELEMENTS], 1.0)
    return lambda: a.assign_add(b, read_value=False)


def measure(row: Row, seconds: float) -> Result:
    keras.backend.clear_session()
    steps = row.contestants()
    # A shared machine's bandwidth changes by the second, so it is timed in the same turns.
    times = time_in_turns(
        steps | ({_STREAM: _stream()} if row.traffic else {}), seconds, size(7, 1)
    )
    peaks = {
        name: memory.unpooled_peak_bytes(row.name, name)
        if row.memory_share or row.memory_apart
        else memory.extra_peak_bytes(step)
        for name, step in steps.items()
    }
    rate = row.traffic and row.traffic / times[OURS].median
    bandwidth = row.traffic and 12 * _STREAM_ELEMENTS / times[_STREAM].median
    contestants = {}
    for name in steps:
        ratio, targets = times[name].median / times[OURS].median, {}
        if name in row.targets:
            targets[f"{row.targets[name]:.3g}x"] = ratio >= row.targets[name]
        if name in row.first_targets:
            met = times[name].first / times[OURS].first >= row.first_targets[name]
            targets[f"{row.first_targets[name]:.3g}x in the first step"] = met
        if name != OURS and row.memory_share:
            met = peaks[OURS] <= row.memory_share * peaks[name]
            targets[f"{row.memory_share:.0%} of its memory"] = met
        if name == OURS and row.memory_limit:
            targets[f"{row.memory_limit / 1e6:.3g} MB"] = peaks[OURS] < row.memory_limit
        if name == OURS and row.bandwidth_share and rate and bandwidth:
            targets[f"{row.bandwidth_share:.0%} of the bandwidth"] = (
                rate >= row.bandwidth_share * bandwidth
            )
        figures = times[name].median, times[name].first, peaks[name], ratio, targets
        contestants[name] = Figures(*figures)
    return Result(row.name, contestants, rate, bandwidth)
