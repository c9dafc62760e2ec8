"""Finds TensorFlow and nvcc, and writes what `library.mk` needs to know of them.

Usage: configure.py CONFIG_MK
"""

import os
import re
import shutil
import sys
from pathlib import Path

import cuda
from installed import REQUIREMENT, BuildError, seen_by


def check_compiler() -> None:
    compiler = (os.environ.get("CXX") or "g++").split()[0]
    if shutil.which(compiler) is None:
        raise BuildError(
            f"There is no C++ compiler named {compiler!r}. Install g++ (Debian: build-essential), "
            "or set CXX to one."
        )


def settings(root: Path, choice: cuda.Choice) -> dict[str, str]:
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")  # For silence.
    import tensorflow as tf  # Takes seconds, so only when something has changed.

    nvcc = choice.nvcc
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
        "NVCC": str(nvcc.path) if nvcc else "",
        "CUDA_VERSION": "{}.{}".format(*nvcc.version) if nvcc else "",
        # A compiler's message may hold what make or the shell would act on.
        "NO_CUDA_REASON": re.sub(r'["#$`\\\n]', "", choice.reason),
    }


def cuda_libraries(nvcc: cuda.Nvcc) -> list[str]:
    """The runtime is linked statically, so that the library also loads where CUDA is absent."""
    folders = [f"-L{folder}" for folder in nvcc.folders("lib64", "lib")]
    return [*folders, "-lcudart_static", "-ldl", "-lrt", "-lpthread"]


def main(config: Path) -> None:
    check_compiler()
    tensorflow = seen_by(sys.executable, dict(os.environ))
    if tensorflow is None:
        raise BuildError(f'{sys.executable} has no TensorFlow. Run: pip install "{REQUIREMENT}"')
    root = tensorflow.root
    choice = cuda.choose_here(tensorflow.cpu_only)
    if choice.fetch:
        packages = " ".join(f'"{each}"' for each in cuda.PYPI)
        raise BuildError(f"The CUDA kernels need nvcc. Run: pip install {packages}")
    # In a file of their own, since they concern only the CUDA sources.
    targets = choice.nvcc.targets(os.environ.get("CUDA_ARCHS", "")) if choice.nvcc else []
    config.parent.mkdir(parents=True, exist_ok=True)
    config.with_name("cuda_targets").write_text(" ".join(targets))
    installed = (root / "__init__.py").stat().st_mtime_ns
    stamp = f"# For {root} ({installed}) and {choice}\n"
    if config.exists() and config.read_text().startswith(stamp):
        return
    lines = [f"{name} := {value}\n" for name, value in settings(root, choice).items()]
    config.write_text(stamp + "".join(lines))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except BuildError as error:
        sys.exit(f"tf_ops: {error}")
