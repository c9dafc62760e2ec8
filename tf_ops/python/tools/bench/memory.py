"""How much memory a step takes."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import tensorflow as tf

from tf_ops.python.tools.bench.torch_peers import Peer
from tf_ops.python.tools.timing import Step


def status(field: str, process: int | str = "self") -> int:
    """A size that Linux reports for a process, in bytes."""
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(kilobytes)


def _trim() -> None:
    ctypes.CDLL(None).malloc_trim(0)  # Or a step could reuse freed memory unseen.


def resident_bytes() -> int:
    _trim()
    return status("VmRSS")


def extra_peak_bytes(step: Step) -> int:
    """By how much one step raises the memory in use at its highest."""
    if isinstance(step, Peer):
        step.trim()
        rise = _rise(step, step.pid)
        step.rest()
        return rise
    pooled, rise = _pooled(), resident_rise(step)
    # TensorFlow may keep the memory of freed tensors, and then only it sees their reuse.
    return max(rise, _pooled("peak") - pooled, 0)


def unpooled_peak_bytes(row: str, contestant: str) -> int:
    """As `extra_peak_bytes`, but exact, at the price of a new process.

    With oneDNN, TensorFlow pools memory, and pads a large tensor by up to 128 MB, depending on what
    ran before. Without, it takes each from the system.
    """
    command = [sys.executable, "-m", f"{__package__}.one_step", row, contestant]
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    output = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    return int(output.split()[-1])


def resident_rise(step: Step) -> int:
    _trim()
    return _rise(step, "self")


def _rise(step: Step, process: int | str) -> int:
    before = status("VmRSS", process)
    Path(f"/proc/{process}/clear_refs").write_text("5")  # Resets the high-water mark.
    step()
    return status("VmHWM", process) - before


def _pooled(figure: str = "current") -> int:
    try:
        value = tf.config.experimental.get_memory_info("CPU:0")[figure]
        tf.config.experimental.reset_memory_stats("CPU:0")
    except (ValueError, tf.errors.OpError):  # This allocator keeps nothing, and counts nothing.
        return 0
    return value
