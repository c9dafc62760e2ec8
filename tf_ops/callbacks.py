"""Keras 3 callbacks. `Evict` works in Keras 2 too."""

from tf_ops.python.nn.id_map.callback import Evict
from tf_ops.python.optim.keras3.swap_averages import SwapAverages
from tf_ops.python.runtime.namespaces import publish

__all__ = ["Evict", "SwapAverages"]
publish(globals())
