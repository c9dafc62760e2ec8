"""Stands in for `keras.losses`, with twins of its cross-entropy classes."""

import keras

from tf_ops.python.convert.losses import deserialize, get
from tf_ops.python.nn.cross_entropy.keras3 import (
    CategoricalCrossentropy,
    SparseCategoricalCrossentropy,
)
from tf_ops.python.runtime.namespaces import from_stock, publish

__all__ = ["CategoricalCrossentropy", "SparseCategoricalCrossentropy", "deserialize", "get"]
publish(globals())
__getattr__, __dir__ = from_stock(keras.losses, globals())
