"""Times steps beside each other."""

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

Step = Callable[[], object]


@dataclass(frozen=True)
class Timing:
    """In seconds. The first step includes tracing and compiling."""

    median: float
    first: float


def _seconds(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def time_in_turns(steps: dict[str, Step], seconds: float, min_rounds: int = 7) -> dict[str, Timing]:
    """In turns, so that a change in the machine's speed hits all alike."""
    turn = min(0.02, seconds)
    first = {name: _seconds(step) for name, step in steps.items()}
    if sum(map(_seconds, steps.values())) > 5:  # Steps that long vary less.
        min_rounds = min(min_rounds, 3)
    gc.collect()
    times: dict[str, list[float]] = {name: [] for name in steps}
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < min_rounds or time.perf_counter() < deadline:
        rounds += 1
        for name, step in steps.items():
            turn_end = time.perf_counter() + turn
            times[name].append(_seconds(step))
            while time.perf_counter() < turn_end:  # A short step repeats within its turn.
                times[name].append(_seconds(step))
    return {name: Timing(statistics.median(times[name]), first[name]) for name in steps}
