"""Stands in for `keras.losses`, with twins of its cross-entropy classes."""

import keras

from tf_ops.python.nn.cross_entropy.keras3 import (
    CategoricalCrossentropy,
    SparseCategoricalCrossentropy,
    deserialize,
    get,
)
from tf_ops.python.runtime.stock_names import from_stock

__all__ = ["CategoricalCrossentropy", "SparseCategoricalCrossentropy", "deserialize", "get"]
__getattr__, __dir__ = from_stock(keras.losses, globals())
