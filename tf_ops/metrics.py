"""Keras 3 metrics."""

from tf_ops.python.nn.retrieval.keras3 import FactorizedTopK
from tf_ops.python.runtime.namespaces import publish

__all__ = ["FactorizedTopK"]
publish(globals())
