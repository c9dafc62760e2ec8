"""PyTorch and FBGEMM as peers. They are optional: without them, these make no steps.

Each runs in a process of its own. Beside TensorFlow, its threads and its allocator would not work
as they do for its users.
"""

import importlib.util
import os
import pickle
import signal
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

import tensorflow as tf

from tf_ops.python.runtime import library
from tf_ops.python.tools.bench.sizes import IS_TINY
from tf_ops.python.tools.bench.workloads import Workload
from tf_ops.python.tools.timing import SelfTimed, Step

NAME, COMPILED, FBGEMM = "PyTorch", "PyTorch compiled", "FBGEMM"
INSTALLED = importlib.util.find_spec("torch") is not None

# Large tensors get huge pages, and freed memory is kept, so that no step waits for fresh pages.
_BEST_SETTINGS = {
    "THP_MEM_ALLOC_ENABLE": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    # A cached scrap beside a freed tensor would leave its space too small to align the next one in.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
}


class Peer(SelfTimed):
    """The step that a function of torch_steps.py makes of these arguments.

    Between its turns the process is stopped, since its idle threads would spin during ours.
    """

    def __init__(self, function: str, *args: object, **kwargs: object) -> None:
        threads = {"OMP_NUM_THREADS": str(library.num_threads())}
        self._process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("torch_steps.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _BEST_SETTINGS | threads,
        )
        self.pid = self._process.pid
        weakref.finalize(self, _end, self._process)
        arrays = tf.nest.map_structure(lambda x: x.numpy() if tf.is_tensor(x) else x, args)
        self._ask(pickle.dumps((function, arrays, kwargs)))
        self.rest()

    def __call__(self) -> float:
        return self._ask(b"s")

    def rest(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def trim(self) -> None:
        """Has it return its free memory to the system."""
        self._ask(b"t")

    def _ask(self, request: bytes) -> float:
        process: Any = self._process
        process.send_signal(signal.SIGCONT)
        try:
            process.stdin.write(request)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (BrokenPipeError, EOFError) as error:
            raise RuntimeError(f"PyTorch's process ended with code {process.wait()}.") from error


def _end(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


def _slices(grad: Any) -> Any:
    return (grad.indices, grad.values) if isinstance(grad, tf.IndexedSlices) else grad


def optimizer(name: str, workload: Workload, **arguments: object) -> Step:
    return Peer("optimizer", name, workload.shapes, list(map(_slices, workload.grads)), **arguments)


def index_add(workload: Workload) -> dict[str, Step]:
    return plain("index_add", *workload.shapes, *map(_slices, workload.grads))


def plain(function: str, *args: object) -> dict[str, Step]:
    return {NAME: Peer(function, *args)} if INSTALLED else {}


def plain_and_compiled(function: str, *args: object) -> dict[str, Step]:
    """Also with `torch.compile`, unless the sizes are tiny."""
    names = {NAME: False} | ({} if IS_TINY else {COMPILED: True})
    return {name: Peer(function, *args, compiled=x) for name, x in names.items() if INSTALLED}


def fbgemm(*args: object) -> dict[str, Step]:
    has_it = INSTALLED and importlib.util.find_spec("fbgemm_gpu") is not None
    return {FBGEMM: Peer("fbgemm", *args)} if has_it else {}
