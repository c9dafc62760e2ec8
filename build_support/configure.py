"""Finds TensorFlow and nvcc, and writes what `library.mk` needs to know of them.

Usage: configure.py CONFIG_MK
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path


class BuildError(Exception):
    """Something that the user must install or set before the library can be built."""


def tensorflow_root() -> Path:
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        raise BuildError(f"{sys.executable} has no TensorFlow. Run: pip install tensorflow")
    return Path(spec.origin).parent


def find_nvcc() -> Path | None:
    """The CUDA compiler, if this is to be a CUDA build."""
    if os.environ.get("TF_OPS_CUDA") != "1":
        return None
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        raise BuildError("TF_OPS_CUDA=1, but there is no nvcc on PATH.")
    return Path(nvcc)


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
        "TF_LDFLAGS": " ".join(libraries + (cuda_libraries(nvcc) if nvcc else [])),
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
    root, nvcc = tensorflow_root(), find_nvcc()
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
