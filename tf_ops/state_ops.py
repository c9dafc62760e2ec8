"""Stands in for TensorFlow's `state_ops`."""

from tf_ops.python.compat.private_tf import STATE_OPS as _STATE_OPS
from tf_ops.python.nn.scatter import scatter_add
from tf_ops.python.runtime.namespaces import from_stock, publish

__all__ = ["scatter_add"]
publish(globals())
__getattr__, __dir__ = from_stock(_STATE_OPS, globals())
