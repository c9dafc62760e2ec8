"""Chooses the CUDA compiler. TensorFlow's own CUDA plays no part, since our runtime is linked
statically and hidden. The driver decides.

Usage: cuda.py requirements | include
"""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from installed import BuildError

# The oldest that has a whole compiler on PyPI, and so asks least of the driver.
PYPI_MAJOR = 13
PYPI = [
    f"nvidia-{name}==13.0.*" for name in "cuda-nvcc cuda-crt cuda-runtime cuda-cccl nvvm".split()
]
OLDEST_MAJOR = 12
TENSORFLOW_MAJOR = 12

# Code for one of these also runs on the later cards of its major version: Volta to Blackwell.
ARCHS = (70, 75, 80, 90, 100, 120)


@dataclass(frozen=True)
class Nvcc:
    path: Path

    def _output(self, *arguments: str) -> str:
        result = subprocess.run(
            [self.path, *arguments], capture_output=True, text=True, check=False
        )
        return result.stdout + result.stderr

    @property
    def version(self) -> tuple[int, int]:
        found = re.search(r"release (\d+)\.(\d+)", self._output("--version"))
        return (int(found[1]), int(found[2])) if found else (0, 0)

    @property
    def archs(self) -> list[int]:
        known = self._output("--list-gpu-arch").split()
        return [arch for arch in ARCHS if f"compute_{arch}" in known]

    def folders(self, *names: str) -> list[Path]:
        """Of its toolkit. nvcc may be a wrapper script, so it is asked where that is."""
        report = self._output("--dryrun", "-c", "-x", "cu", os.devnull)
        tops = [Path(top) for top in re.findall(r"^#\$ TOP=(.*)$", report, re.MULTILINE)]
        return [top / name for top in tops for name in names if (top / name).is_dir()]


@dataclass(frozen=True)
class Choice:
    """Attributes:
    nvcc: None for a build without CUDA, or while the compiler is still to be fetched.
    reason: Why there is none, and the cure.
    fetch: Whether to install `PYPI`.
    """

    nvcc: Nvcc | None = None
    reason: str = ""
    fetch: bool = False


def driver_major() -> int | None:
    """The newest CUDA that the driver runs."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000 or None


def compilers() -> list[Nvcc]:
    """In CUDA_HOME, on PATH, and from PyPI."""
    homes = [os.environ["CUDA_HOME"]] if os.environ.get("CUDA_HOME") else []
    packages = [*sys.path, *os.environ.get("TF_OPS_BUILD_PATH", "").split(os.pathsep)]
    paths = [
        *(shutil.which("nvcc", path=f"{home}/bin") for home in homes),
        shutil.which("nvcc"),
        *(shutil.which("nvcc", path=f"{each}/nvidia/cu{PYPI_MAJOR}/bin") for each in packages),
    ]
    return [Nvcc(Path(path)) for path in paths if path]


def choose(wanted: str, driver: int | None, found: list[Nvcc], cpu_only: bool = False) -> Choice:
    """`wanted` is TF_OPS_CUDA, and `cpu_only` says that TensorFlow is `tensorflow-cpu`."""
    if wanted not in ("", "0", "1"):
        raise BuildError(f"TF_OPS_CUDA must be 0 or 1, but is {wanted!r}.")
    if wanted == "0":
        return Choice(reason="it was built with TF_OPS_CUDA=0. Build it again without that")
    if cpu_only and not wanted:
        return Choice(reason="it was built for tensorflow-cpu. Build it again for tensorflow")
    # Where a build sees no driver, as in a container image, one that TensorFlow runs on will come.
    newest = driver or (sys.maxsize if wanted else TENSORFLOW_MAJOR)
    for nvcc in found:
        if OLDEST_MAJOR <= nvcc.version[0] <= newest:
            return Choice(nvcc)
    if newest >= PYPI_MAJOR:
        return Choice(fetch=True)
    if driver is None:
        return Choice(
            reason="the build saw no NVIDIA driver. Build it again here, or with TF_OPS_CUDA=1"
        )
    reason = (
        f"the driver runs only CUDA {driver}, and PyPI's nvcc needs driver 580. Update the driver, "
        f"or install an nvcc {OLDEST_MAJOR} (such as conda-forge's cuda-nvcc={OLDEST_MAJOR}) and "
        "set CUDA_HOME. Then build it again"
    )
    if wanted:
        raise BuildError(f"TF_OPS_CUDA=1, but {reason}.")
    return Choice(reason=reason)


def choose_here(cpu_only: bool = False) -> Choice:
    return choose(os.environ.get("TF_OPS_CUDA", ""), driver_major(), compilers(), cpu_only)


if __name__ == "__main__":
    try:
        if sys.argv[1] == "include":
            print(compilers()[0].folders("include")[0])
        elif choose_here().fetch:
            print(*PYPI)
    except BuildError as error:
        sys.exit(f"tf_ops: {error}")
