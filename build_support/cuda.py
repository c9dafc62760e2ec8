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
import tempfile
from dataclasses import dataclass
from pathlib import Path

from installed import BuildError

# The oldest on PyPI that compiles with glibc 2.42, and so asks least of the driver.
PYPI_MAJOR, PYPI_MINOR = 13, 2
PYPI = [
    f"nvidia-{name}=={PYPI_MAJOR}.{PYPI_MINOR}.*"
    for name in "cuda-nvcc cuda-crt cuda-runtime cuda-cccl nvvm".split()
]
OLDEST_MAJOR = 12
TENSORFLOW_MAJOR = 12

# Code for one of these also runs on the later cards of its major version: Volta to Blackwell.
ARCHS = (70, 75, 80, 90, 100, 120)

# An nvcc that is too old for the system's glibc or g++ fails on these headers.
TRIAL = "#include <cmath>\n#include <string>\n#include <cuda_bf16.h>\n__global__ void Try() {}\n"


def _number(target: str) -> int:
    return int(re.sub(r"\D", "", target))


@dataclass(frozen=True)
class Nvcc:
    path: Path

    def _run(self, *arguments: str, folder: str | None = None) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.path, *arguments], capture_output=True, text=True, check=False, cwd=folder
        )

    def _output(self, *arguments: str) -> str:
        result = self._run(*arguments)
        return result.stdout + result.stderr

    @property
    def version(self) -> tuple[int, int]:
        found = re.search(r"release (\d+)\.(\d+)", self._output("--version"))
        return (int(found[1]), int(found[2])) if found else (0, 0)

    def failure(self) -> str:
        """The first error that it gives for a small file, if any."""
        host = (os.environ.get("CXX") or "g++").split()[-1]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "trial.cu").write_text(TRIAL)
            result = self._run("-std=c++17", "-ccbin", host, "-c", "trial.cu", folder=folder)
        errors = re.findall(r".*(?:error|fatal).*", result.stderr) or [result.stderr.strip()]
        return (errors[0] or "no message") if result.returncode else ""

    def targets(self, wanted: str) -> list[str]:
        """What to compile for CUDA_ARCHS: machine code such as sm_90, and PTX such as compute_90.

        The newest architecture also gets PTX, which serves later cards.
        """
        known = self._output("--list-gpu-arch").split()
        names = re.findall(r"[^\s,;]+", wanted) or [
            str(arch) for arch in ARCHS if f"compute_{arch}" in known
        ]
        targets = []
        for name in names:
            found = self._targets_of(name)
            targets += [each for each in found if _number(each) >= ARCHS[0]]
            if max(map(_number, found)) < ARCHS[0]:
                raise BuildError(
                    f"CUDA_ARCHS has {name!r}, which is {', '.join(found)}, but the kernels need "
                    f"sm_{ARCHS[0]} or later. Set TF_OPS_CUDA=0 to build without them."
                )
        return list(dict.fromkeys([*targets, f"compute_{max(map(_number, targets))}"]))

    def _targets_of(self, name: str) -> list[str]:
        arch = f"sm_{name}" if name[0].isdigit() else name.replace("lto_", "sm_")
        result = self._run("--dryrun", "-c", "-x", "cu", os.devnull, f"-arch={arch}")
        if result.returncode or "Cannot find valid GPU" in result.stderr:
            said = re.findall(
                r"^nvcc \w+ *: (.*?)(?:, default arch.*)?$", result.stderr, re.MULTILINE
            )
            codes = " ".join(self._output("--list-gpu-code").split())
            raise BuildError(
                f"CUDA_ARCHS has {name!r}, and {self.path} says: {'. '.join(said)}. "
                f"It knows {codes}."
            )
        if arch.startswith("compute_"):
            return [arch]
        return re.findall(r"^#\$ ptxas .*-arch=(sm_\w+)", result.stderr, re.MULTILINE)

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
    failures = {}
    for nvcc in (each for each in found if OLDEST_MAJOR <= each.version[0] <= newest):
        failure = nvcc.failure()
        if not failure:
            return Choice(nvcc)
        failures[nvcc.version] = f"{nvcc.path} cannot compile here ({failure})"
    if newest >= PYPI_MAJOR and (PYPI_MAJOR, PYPI_MINOR) not in failures:
        return Choice(fetch=True)
    if failures:
        reason = (
            f"{', and '.join(failures.values())}. Set CUDA_HOME to an nvcc that suits this "
            "system's glibc and driver, or CXX to a g++ that suits nvcc. Then build it again"
        )
    elif driver is None:
        reason = "the build saw no NVIDIA driver. Build it again here, or with TF_OPS_CUDA=1"
    else:
        reason = (
            f"the driver runs only CUDA {driver}, and PyPI's nvcc needs driver 580. Update the "
            f"driver, or install an nvcc {OLDEST_MAJOR} (such as conda-forge's "
            f"cuda-nvcc={OLDEST_MAJOR}) and set CUDA_HOME. Then build it again"
        )
    if wanted:
        raise BuildError(f"TF_OPS_CUDA=1, but {reason}.")
    return Choice(reason=reason)


def choose_here(cpu_only: bool = False) -> Choice:
    return choose(os.environ.get("TF_OPS_CUDA", ""), driver_major(), compilers(), cpu_only)


if __name__ == "__main__":
    try:
        if sys.argv[1] == "include":
            nvcc = choose("1", None, compilers()).nvcc
            print(nvcc.folders("include")[0] if nvcc else "")
        elif choose_here().fetch:
            print(*PYPI)
    except BuildError as error:
        sys.exit(f"tf_ops: {error}")
