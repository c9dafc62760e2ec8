"""Measures rows in a process that is replaced once it has grown.

TensorFlow keeps its pool of memory and XLA's programs for good, so one process for all rows
would outgrow the machine.
"""

import collections
import ctypes
import gc
import multiprocessing
import os
import signal
from collections.abc import Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

from tf_ops.python.runtime.errors import UsageError
from tf_ops.python.tools.bench import memory
from tf_ops.python.tools.bench.measure import Result, measure
from tf_ops.python.tools.bench.rows import row_named

_PR_SET_PDEATHSIG = 1


def results(names: Iterable[str], seconds: float, most_bytes: int = 4 << 30) -> Iterator[Result]:
    """A process that holds more than `most_bytes` after a row gets no further one."""
    left, spawn = collections.deque(names), multiprocessing.get_context("spawn")
    while left:
        with ProcessPoolExecutor(1, spawn, _start, (os.getpid(),)) as process:
            held = 0
            while left and held <= most_bytes:
                name = left.popleft()
                try:
                    result, held = process.submit(_measure, name, seconds).result()
                except BrokenProcessPool as error:
                    raise UsageError(
                        f'The process that ran "{name}" was ended. The usual cause is too little '
                        "memory."
                    ) from error
                yield result


def _start(parent: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # Never outlive the parent.
    if os.getppid() != parent:  # It went during the imports.
        os._exit(1)
    gc.freeze()  # Each row collects garbage, and need not go through the imported modules.


def _measure(name: str, seconds: float) -> tuple[Result, int]:
    row = row_named(name)
    result = measure(row, seconds / 10 if row.brief else seconds)
    gc.collect()
    return result, memory.resident_bytes()
