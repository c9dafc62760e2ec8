"""Stands in for TensorFlow's `state_ops`."""

from tf_ops.python.scatter import scatter_add

__all__ = ["scatter_add"]
