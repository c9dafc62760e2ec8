"""Loads the op library, and says what it holds."""

import ctypes
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

PATH = Path(__file__).with_name("libtf_ops.so")


@dataclass(frozen=True)
class RuleInfo:
    """What a rule's header declares."""

    name: str
    formula: str
    slots: list[str]
    hypers: list[str]
    layerwise: bool
    rowwise: bool


def _load() -> dict[str, Any]:
    if not PATH.exists():
        raise ImportError(f"{PATH} is missing. Build it with `make build` in the checkout.")
    tf.load_op_library(str(PATH))
    describe = ctypes.CDLL(str(PATH)).tf_ops_describe
    describe.restype = ctypes.c_char_p
    description = json.loads(describe())
    forced = os.environ.get("TF_OPS_ISA")
    if forced and forced not in description["isas"]:
        raise ImportError(
            f"TF_OPS_ISA={forced} is not an instruction set that this CPU runs. "
            f"Choose one of: {', '.join(description['isas'])}."
        )
    return description


_description = _load()

ISA: str = _description["isa"]
SUPPORTED_ISAS: list[str] = _description["isas"]
HAS_CUDA: bool = _description["cuda"]
RULES = {rule["name"]: RuleInfo(**rule) for rule in _description["rules"]}


def num_threads() -> int:
    """The size of TensorFlow's intra-op pool, which the CPU kernels share."""
    return (
        tf.config.threading.get_intra_op_parallelism_threads()
        or int(os.environ.get("TF_NUM_INTRAOP_THREADS", 0))
        or len(os.sched_getaffinity(0))
    )
