"""Twins of `tf_keras.optimizers.legacy` and of TensorFlow Addons' optimizers, for Keras 2."""

from tf_ops.python.keras2.addons import LAMB, SGDW, AdamW, LazyAdam, RectifiedAdam
from tf_ops.python.keras2.twins import SGD, Adadelta, Adagrad, Adam, Adamax, Ftrl, Nadam, RMSprop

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
