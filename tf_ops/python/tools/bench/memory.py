"""How much memory a step takes."""

import ctypes
import re
from pathlib import Path

import tensorflow as tf

from tf_ops.python.tools.timing import Step


def _status(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)


def resident_bytes() -> int:
    ctypes.CDLL(None).malloc_trim(0)  # Or a step could reuse freed memory unseen.
    return _status("VmRSS")


def extra_peak_bytes(step: Step) -> int:
    """By how much one step raises the memory in use at its highest."""
    before = resident_bytes()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    pooled = _pooled()
    step()
    # TensorFlow may keep the memory of freed tensors, and then only it sees their reuse.
    return max(_status("VmHWM") - before, _pooled("peak") - pooled, 0)


def _pooled(figure: str = "current") -> int:
    try:
        value = tf.config.experimental.get_memory_info("CPU:0")[figure]
        tf.config.experimental.reset_memory_stats("CPU:0")
    except (ValueError, tf.errors.OpError):  # This allocator keeps nothing, and counts nothing.
        return 0
    return value
