"""Fast TensorFlow ops for training, behind drop-in optimizers.

Importing it registers the ops and their gradients. Everything else loads on first use, so that raw
ops, TensorFlow 1 programs and parameter servers need nothing of Keras's internals, nor tf_keras.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tf_ops import raw_ops
from tf_ops.python.compat import private_tf as _private_tf
from tf_ops.python.runtime import keras_names as _keras_names
from tf_ops.python.runtime import namespaces as _namespaces
from tf_ops.python.runtime import old_paths as _old_paths

if TYPE_CHECKING:
    from tf_ops import callbacks, layers, losses, metrics, nn, optimizers, state_ops, train
    from tf_ops import keras2 as keras2
    from tf_ops import legacy as legacy
    from tf_ops.python.convert.head import fuse_head
    from tf_ops.python.convert.model import accelerate
    from tf_ops.python.optim.custom.decorator import rule
    from tf_ops.python.tools.compare import compare
    from tf_ops.python.tools.explain.report import explain
    from tf_ops.state_ops import scatter_add

__version__ = "0.3.0.dev0"
__all__ = [
    "accelerate",
    "callbacks",
    "compare",
    "explain",
    "fuse_head",
    "layers",
    "losses",
    "metrics",
    "nn",
    "optimizers",
    "raw_ops",
    "rule",
    "scatter_add",
    "state_ops",
    "train",
]

_NAMESPACES = "callbacks keras2 layers legacy losses metrics nn optimizers state_ops train".split()
_FUNCTIONS = {
    "accelerate": "python.convert.model",
    "compare": "python.tools.compare",
    "explain": "python.tools.explain.report",
    "fuse_head": "python.convert.head",
    "rule": "python.optim.custom.decorator",
    "scatter_add": "state_ops",
}

_keras_names.promise_all()
_old_paths.install()
_private_tf.keep_from_autograph(__name__)


def __getattr__(name: str) -> Any:
    if name in _NAMESPACES:
        return importlib.import_module(f"tf_ops.{name}")
    if name in _FUNCTIONS:
        function = getattr(importlib.import_module(f"tf_ops.{_FUNCTIONS[name]}"), name)
        return _namespaces.publish_in(__name__, function)
    raise AttributeError(f"module 'tf_ops' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
