"""Times steps beside each other."""

import abc
import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Step = Callable[[], object]


class SelfTimed(abc.ABC):
    """A step that runs elsewhere, so that asking for it must not count."""

    @abc.abstractmethod
    def __call__(self) -> float:
        """Takes the step, and returns its seconds."""

    @abc.abstractmethod
    def rest(self) -> None:
        """Its turn is over."""


@dataclass(frozen=True)
class Timing:
    """In seconds. The first step includes tracing and compiling."""

    median: float
    first: float


def _seconds(step: Step) -> float:
    start = time.perf_counter()
    result: Any = step()
    return result if isinstance(step, SelfTimed) else time.perf_counter() - start


def _take_turn(step: Step, seconds: float = 0) -> list[float]:
    """A short step repeats within its turn."""
    end, times = time.perf_counter() + seconds, [_seconds(step)]
    while time.perf_counter() < end:
        times.append(_seconds(step))
    if isinstance(step, SelfTimed):
        step.rest()
    return times


def time_in_turns(steps: dict[str, Step], seconds: float, min_rounds: int = 7) -> dict[str, Timing]:
    """In turns, so that a change in the machine's speed hits all alike."""
    turn = min(0.02, seconds)
    first = {name: _take_turn(step)[0] for name, step in steps.items()}
    if sum(_take_turn(step)[0] for step in steps.values()) > 5:  # Steps that long vary less.
        min_rounds = min(min_rounds, 3)
    gc.collect()
    times: dict[str, list[float]] = {name: [] for name in steps}
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < min_rounds or time.perf_counter() < deadline:
        rounds += 1
        for name, step in steps.items():
            times[name] += _take_turn(step, turn)
    return {name: Timing(statistics.median(times[name]), first[name]) for name in steps}
