"""A row of the benchmark, and how it is timed."""

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

Step = Callable[[], object]
OURS = "tf_ops"


@dataclass(frozen=True)
class Row:
    """Attributes:
    name: What is timed, and on which workload.
    contestants: Makes the steps to time, by name. One is OURS.
    targets: How many times as fast as each peer ours must be.
    brief: One of many like rows, which get a tenth of the time each.
    memory_share: How much of each peer's extra peak memory ours may take.
    """

    name: str
    contestants: Callable[[], dict[str, Step]]
    targets: dict[str, float]
    brief: bool = False
    memory_share: float | None = None


def median_seconds(steps: dict[str, Step], seconds: float) -> dict[str, float]:
    """Times the steps in turns, so that a change in the machine's speed hits all alike."""
    warm_up, min_rounds, turn = 2, 7, 0.02
    for step in steps.values():
        for _ in range(warm_up):
            step()
    gc.collect()
    times: dict[str, list[float]] = {name: [] for name in steps}
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < min_rounds or time.perf_counter() < deadline:
        rounds += 1
        for name, step in steps.items():
            # A short step repeats within its turn.
            end = turn_start = time.perf_counter()
            while end - turn_start < turn:
                start = time.perf_counter()
                step()
                end = time.perf_counter()
                times[name].append(end - start)
    return {name: statistics.median(samples) for name, samples in times.items()}
