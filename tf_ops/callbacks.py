"""Keras 3 callbacks."""

from tf_ops.python.optim.keras3.swap_averages import SwapAverages

__all__ = ["SwapAverages"]
