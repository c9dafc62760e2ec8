"""Twins of `tf_keras.optimizers.legacy` and of TensorFlow Addons' optimizers, for Keras 2."""

from tf_ops.python.optim.legacy.addons import LAMB, SGDW, AdamW, LazyAdam, RectifiedAdam
from tf_ops.python.optim.legacy.twins import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    Ftrl,
    Nadam,
    RMSprop,
)
from tf_ops.python.optim.legacy.twins import stock as _stock
from tf_ops.python.runtime.stock_names import from_stock

__all__ = [
    "LAMB",
    "SGD",
    "SGDW",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Ftrl",
    "LazyAdam",
    "Nadam",
    "RMSprop",
    "RectifiedAdam",
]
__getattr__, __dir__ = from_stock(_stock, globals())
