"""Fast TensorFlow ops for training, behind drop-in optimizers."""

import importlib
from types import ModuleType

from tf_ops import losses, nn, optimizers, raw_ops, state_ops, train
from tf_ops.python.optim.custom.decorator import rule
from tf_ops.python.tools.compare import compare
from tf_ops.python.tools.explain.report import explain
from tf_ops.state_ops import scatter_add

__all__ = [
    "compare",
    "explain",
    "losses",
    "nn",
    "optimizers",
    "raw_ops",
    "rule",
    "scatter_add",
    "state_ops",
    "train",
]


def __getattr__(name: str) -> ModuleType:
    """`tf_ops.legacy` is imported on first use, since tf_keras is optional."""
    if name == "legacy":
        return importlib.import_module("tf_ops.legacy")
    raise AttributeError(f"module 'tf_ops' has no attribute {name!r}")
