"""Twins of `tf_keras.optimizers.legacy` and of TensorFlow Addons' optimizers, for Keras 2."""

from tf_ops.python.optim.legacy.addons import LAMB, SGDW, AdamW, LazyAdam
from tf_ops.python.optim.legacy.rectified import AdaBelief, RectifiedAdam
from tf_ops.python.optim.legacy.standalone import NovoGrad, Yogi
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
from tf_ops.python.optim.legacy.weight_decay import extend_with_decoupled_weight_decay
from tf_ops.python.optim.legacy.wrappers import SWA, Lookahead
from tf_ops.python.runtime.namespaces import from_stock, publish

__all__ = [
    "LAMB",
    "SGD",
    "SGDW",
    "SWA",
    "AdaBelief",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Ftrl",
    "LazyAdam",
    "Lookahead",
    "Nadam",
    "NovoGrad",
    "RMSprop",
    "RectifiedAdam",
    "Yogi",
    "extend_with_decoupled_weight_decay",
]
publish(globals())
__getattr__, __dir__ = from_stock(_stock, globals())
