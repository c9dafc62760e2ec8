"""Twins of `tf_keras.optimizers`, the default optimizers of Keras 2."""

from tf_ops import legacy as legacy
from tf_ops.keras2 import layers as layers
from tf_ops.keras2 import metrics as metrics
from tf_ops.python.convert.keras2 import deserialize, get
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.keras2.standalone import RowwiseAdagrad
from tf_ops.python.optim.keras2.twins import (
    SGD,
    Adadelta,
    Adafactor,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Ftrl,
    Lion,
    Nadam,
    RMSprop,
)
from tf_ops.python.optim.keras2.twins import stock as _stock
from tf_ops.python.runtime.namespaces import from_stock, publish

__all__ = [
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Ftrl",
    "Group",
    "Lion",
    "Nadam",
    "RMSprop",
    "RowwiseAdagrad",
    "deserialize",
    "get",
]
publish(globals(), "Group")
__getattr__, __dir__ = from_stock(_stock, globals())
