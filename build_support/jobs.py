"""Prints how many files to compile at a time."""

import math
import os
import re
import sys
from pathlib import Path

from installed import BuildError

JOB_BYTES = 2 << 30  # The peak of a file that includes XLA's headers.


def _numbers(*paths: Path) -> list[int]:
    """Those in the files. A limit that is not set has fewer: it is "max", -1 or no file."""
    words = [word for path in paths if path.exists() for word in path.read_text().split()]
    return [int(word) for word in words if word.isdigit()]


def _cgroups(root: Path) -> list[Path]:
    """This process's group and its parents, in version 2, and the controllers of version 1."""
    top, membership = root / "sys/fs/cgroup", root / "proc/self/cgroup"
    own = re.findall(r"^0::/(.*)$", membership.read_text(), re.M) if membership.exists() else []
    paths = [each for path in map(Path, own) for each in (path, *path.parents)]
    return [top, top / "cpu", top / "memory", *(top / path for path in paths)]


def count(root: Path = Path("/")) -> int:
    """MAX_JOBS, or what the processors, the memory and their cgroup limits allow."""
    if given := os.environ.get("MAX_JOBS"):
        if not given.isdecimal() or int(given) < 1:
            raise BuildError(f"MAX_JOBS must be a positive whole number, but is {given!r}.")
        return int(given)
    limits = [len(os.sched_getaffinity(0))]
    available = re.findall(r"MemAvailable: +(\d+) kB", (root / "proc/meminfo").read_text())
    memory = [int(kilobytes) << 10 for kilobytes in available]
    for group in _cgroups(root):
        memory += _numbers(group / "memory.max", group / "memory.limit_in_bytes")
        quota = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return max(1, min(*limits, *(size // JOB_BYTES for size in memory)))


if __name__ == "__main__":
    try:
        print(count())
    except BuildError as error:
        sys.exit(f"tf_ops: {error}")
