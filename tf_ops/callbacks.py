"""Keras 3 callbacks."""

from tf_ops.python.optim.keras3.swap_averages import SwapAverages
from tf_ops.python.runtime.namespaces import publish

__all__ = ["SwapAverages"]
publish(globals())
