"""Loads the op library, and says what it holds."""

import ctypes
import json
import os
from pathlib import Path

import tensorflow as tf

from tf_ops.python.runtime import catalog
from tf_ops.python.runtime.types import Config

PATH = Path(__file__).parents[1] / "libtf_ops.so"
REBUILD = (
    "To build it again, run `pip install --force-reinstall --no-deps --no-cache-dir .` in its "
    "source folder, or `make build` in a checkout."
)


def _check_tensorflow(info: Config) -> None:
    """A library for another TensorFlow may lack symbols, or load and then crash."""
    built, abi = info["tensorflow"], tf.sysconfig.CXX11_ABI_FLAG
    if built.split(".")[:2] != tf.__version__.split(".")[:2] or info["cxx11_abi"] != abi:
        raise ImportError(
            f"tf_ops was built for TensorFlow {built} (C++11 ABI {info['cxx11_abi']}), but "
            f"{tf.__version__} (C++11 ABI {abi}) is installed. {REBUILD}"
        )


def load(path: Path) -> Config:
    """Registers the library's ops, and returns its description of itself."""
    info = path.with_name("build_info.json")
    if not (path.exists() and info.exists()):
        raise ImportError(
            f"{path} is not built. In a checkout, run `make build`; to use an installed tf_ops, "
            "start Python in another folder."
        )
    _check_tensorflow(json.loads(info.read_text()))
    try:
        tf.load_op_library(str(path))
    except tf.errors.NotFoundError as error:
        raise ImportError(
            f"{path} does not load with TensorFlow {tf.__version__}. {REBUILD}"
        ) from error
    describe = ctypes.CDLL(str(path)).tf_ops_describe
    describe.restype = ctypes.c_char_p
    description = json.loads(describe())
    forced = os.environ.get("TF_OPS_ISA")
    if forced and forced not in description["isas"]:
        raise ImportError(
            f"TF_OPS_ISA={forced} is not an instruction set that this CPU runs. "
            f"Choose one of: {', '.join(description['isas'])}."
        )
    return description


_description = load(PATH)

ISA: str = _description["isa"]
SUPPORTED_ISAS: list[str] = _description["isas"]
BUILD_INFO: Config = json.loads(PATH.with_name("build_info.json").read_text())
HAS_CUDA: bool = _description["cuda"]
RULES = catalog.rules(_description["catalog"])
OPS = catalog.ops(_description["catalog"])


def num_threads() -> int:
    """The size of TensorFlow's intra-op pool, which the CPU kernels share."""
    return (
        tf.config.threading.get_intra_op_parallelism_threads()
        or int(os.environ.get("TF_NUM_INTRAOP_THREADS", 0))
        or len(os.sched_getaffinity(0))
    )
