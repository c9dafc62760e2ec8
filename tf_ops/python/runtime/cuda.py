"""Whether this machine can run the library's CUDA kernels."""

import ctypes
import functools
import re

import tensorflow as tf

from tf_ops.python.runtime import library

Version = tuple[int, int]


@functools.cache
def obstacle() -> str | None:
    """Why it cannot, with the cure."""
    info = library.BUILD_INFO
    if not library.HAS_CUDA:
        reason = info.get("no_cuda_reason") or "Bazel builds none. Install it with pip"
        return f"tf_ops has no CUDA kernels, because {reason}. {library.REBUILD}"
    if not info.get("cuda"):  # The tests' simulated kernels need no driver.
        return None
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    cards = [each["compute_capability"] for each in details if "compute_capability" in each]
    major, minor = map(int, info["cuda"].split("."))
    problem = mismatch((major, minor), info["archs"].split(), _driver(), cards)
    return problem and f"{problem} {library.REBUILD}"


def mismatch(
    built: Version, targets: list[str], driver: Version | None, cards: list[Version]
) -> str | None:
    """`targets` are nvcc's names, such as sm_90. No driver means no GPU here."""
    if driver is not None and driver[0] < built[0]:
        return (
            f"tf_ops was built with CUDA {built[0]}, but the driver runs only CUDA {driver[0]}. "
            f"Update the driver, or build it again with an nvcc {driver[0]} in CUDA_HOME."
        )
    compiles_ptx = driver is not None and driver >= built
    usable = [each for each in targets if compiles_ptx or each.startswith("sm_")]
    for major, minor in cards:
        arch = 10 * major + minor
        if any(_serves(target, arch) for target in usable):
            continue
        problem = f"tf_ops' CUDA kernels are for {', '.join(targets)}, but a GPU is sm_{arch}"
        if arch < 70:
            return f"{problem}, and they cannot be built for less than 70."
        nvcc = "an nvcc 12 in CUDA_HOME and " if arch < 75 else ""
        return f"{problem}. Build it again with {nvcc}CUDA_ARCHS={arch}."
    return None


def _serves(target: str, card: int) -> bool:
    """PTX serves all later cards, and machine code those of its major version.

    The suffix "a" binds either to one architecture, and "f" to one major version.
    """
    arch = int(re.sub(r"\D", "", target))
    if target.endswith("a"):
        return card == arch
    crosses_majors = target.startswith("compute_") and not target.endswith("f")
    return card >= arch and (crosses_majors or card // 10 == arch // 10)


def _driver() -> Version | None:
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000, version.value % 1000 // 10
