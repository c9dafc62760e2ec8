"""When a twin must leave a variable to its stock class."""

import tensorflow as tf

from tf_ops.python.compat.overrides import overridden
from tf_ops.python.runtime import warn
from tf_ops.python.runtime.errors import ArgumentError
from tf_ops.python.runtime.twins import is_twin

# Those of a v1 or Keras 2 optimizer, for one resource variable.
RESOURCE_HOOKS = (
    "_resource_apply_dense",
    "_resource_apply_sparse",
    "_resource_apply_sparse_duplicate_indices",
)

# What the stock hooks of those call for a sparse gradient.
SCATTER_HOOKS = ("_apply_sparse_shared", "_resource_scatter_add", "_resource_scatter_update")


def _lack_of(var: tf.Variable) -> str:
    return f"{var.name} has dtype {var.dtype.base_dtype.name}, which tf_ops' kernels lack"


def unsupported(optimizer: object, var: tf.Variable) -> Exception:
    return ArgumentError.saying(
        f"{_lack_of(var)}, and {type(optimizer).__name__} has no stock class to update it. "
        "No variable was changed."
    )


def needs_stock_step(optimizer: object, var: tf.Variable, sparse: bool = False) -> bool:
    """Whether a twin must leave this variable to its stock class. Other classes refuse it."""
    hooks = overridden(optimizer, SCATTER_HOOKS) if sparse else []
    if not var.dtype.is_floating:
        problem = _lack_of(var)
        if not is_twin(optimizer):
            raise unsupported(optimizer, var)
    elif hooks and is_twin(optimizer):
        problem = f"{type(optimizer).__name__} overrides {hooks[0]}"
    else:
        return False
    warn.once(optimizer, f"{problem}, so the stock class's own, slower step runs.")
    return True
