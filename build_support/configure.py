"""Finds TensorFlow and nvcc, and writes what `library.mk` needs to know of them.

Usage: configure.py CONFIG_MK
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from installed import REQUIREMENT, BuildError, seen_by


def check_compiler() -> None:
    compiler = (os.environ.get("CXX") or "g++").split()[0]
    if shutil.which(compiler) is None:
        raise BuildError(
            f"There is no C++ compiler named {compiler!r}. Install g++ (Debian: build-essential), "
            "or set CXX to one."
        )


def find_nvcc(root: Path) -> Path | None:
    """The CUDA compiler, if this is to be a CUDA build."""
    wanted, nvcc = os.environ.get("TF_OPS_CUDA", ""), shutil.which("nvcc")
    if wanted not in ("", "0", "1"):
        raise BuildError(f"TF_OPS_CUDA must be 0 or 1, but is {wanted!r}.")
    if wanted == "1" and nvcc is None:
        raise BuildError("TF_OPS_CUDA=1, but there is no nvcc on PATH.")
    if wanted == "0" or nvcc is None:
        return None
    return Path(nvcc) if wanted == "1" or nvcc_major(nvcc) == tensorflow_cuda_major(root) else None


def nvcc_major(nvcc: str) -> int:
    report = subprocess.run([nvcc, "--version"], capture_output=True, text=True, check=False).stdout
    found = re.search(r"release (\d+)", report)
    return int(found[1]) if found else 0


def tensorflow_cuda_major(root: Path) -> int | None:
    """None for a TensorFlow without CUDA."""
    header = root / "include/external/cuda_cudart/include/cuda_runtime_api.h"
    found = header.exists() and re.search(r"#define CUDART_VERSION +(\d+)", header.read_text())
    return int(found[1]) // 1000 if found else None


def settings(root: Path, nvcc: Path | None) -> dict[str, str]:
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")  # For silence.
    import tensorflow as tf  # Takes seconds, so only when something has changed.

    include = root / "include"
    # The XLA headers include the two hash libraries by short paths.
    includes = [
        include,
        include / "external/highwayhash",
        include / "external/farmhash_archive/src",
    ]
    defines = [flag for flag in tf.sysconfig.get_compile_flags() if flag.startswith("-D")]
    # libtensorflow_cc holds XLA.
    libraries = [*tf.sysconfig.get_link_flags(), "-l:libtensorflow_cc.so.2"]
    return {
        "TF_INCLUDE": str(include),
        "TF_CXXFLAGS": " ".join([*(f"-isystem {path}" for path in includes), *defines]),
        # CUDA's come first, or the linker would take the stubs that a GPU TensorFlow exports.
        "TF_LDFLAGS": " ".join((cuda_libraries(nvcc) if nvcc else []) + libraries),
        "CUDA": "1" if nvcc else "0",
        "NVCC": str(nvcc or ""),
    }


def cuda_libraries(nvcc: Path) -> list[str]:
    """The runtime is linked statically, so that the library also loads where CUDA is absent."""
    # nvcc may be a wrapper script, so ask it where its toolkit is.
    command = [str(nvcc), "--dryrun", "-c", "-x", "cu", os.devnull]
    report = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    tops = [Path(top) for top in re.findall(r"^#\$ TOP=(.*)$", report, re.MULTILINE)]
    folders = [f"-L{top / name}" for top in tops for name in ("lib64", "lib")]
    return [*folders, "-lcudart_static", "-ldl", "-lrt", "-lpthread"]


def main(config: Path) -> None:
    check_compiler()
    tensorflow = seen_by(sys.executable, dict(os.environ))
    if tensorflow is None:
        raise BuildError(f'{sys.executable} has no TensorFlow. Run: pip install "{REQUIREMENT}"')
    root = tensorflow.root
    nvcc = find_nvcc(root)
    installed = (root / "__init__.py").stat().st_mtime_ns
    stamp = f"# For {root} ({installed}) and nvcc {nvcc}\n"
    if config.exists() and config.read_text().startswith(stamp):
        return
    lines = [f"{name} := {value}\n" for name, value in settings(root, nvcc).items()]
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(stamp + "".join(lines))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except BuildError as error:
        sys.exit(f"tf_ops: {error}")
