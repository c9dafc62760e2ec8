"""How much memory a step takes, as the operating system sees it."""

import ctypes
import re
from pathlib import Path

from tf_ops.python.timing import Step


def _status(field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)


def extra_peak_bytes(step: Step) -> int:
    """By how much one step raises the resident memory at its highest."""
    ctypes.CDLL(None).malloc_trim(0)  # Or the step could reuse freed memory unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _status("VmRSS")
    step()
    return max(_status("VmHWM") - before, 0)
