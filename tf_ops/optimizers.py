"""Twins of the Keras 3 optimizers, and those that Keras lacks."""

import sys

import keras

from tf_ops.python.convert.keras3 import deserialize, get
from tf_ops.python.convert.optimizers import fuse
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.keras3.adam_variants import AdaBelief, Adan, AdEMAMix, Yogi
from tf_ops.python.optim.keras3.addons import LAMB, AdaBound, LazyAdam, RectifiedAdam
from tf_ops.python.optim.keras3.layerwise import Adafactor, Lamb
from tf_ops.python.optim.keras3.loss_scale import LossScaleOptimizer
from tf_ops.python.optim.keras3.muon import Muon
from tf_ops.python.optim.keras3.normalized import LARS, NovoGrad, StableAdamW
from tf_ops.python.optim.keras3.prodigy import Prodigy
from tf_ops.python.optim.keras3.rowwise import RowwiseAdagrad
from tf_ops.python.optim.keras3.schedule_free import ScheduleFreeAdamW
from tf_ops.python.optim.keras3.twins import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Ftrl,
    Lion,
    Nadam,
    RMSprop,
)
from tf_ops.python.optim.keras3.wrappers import SWA, Lookahead
from tf_ops.python.runtime.namespaces import from_stock, publish

__all__ = [
    "LAMB",
    "LARS",
    "SGD",
    "SWA",
    "AdEMAMix",
    "AdaBelief",
    "AdaBound",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Adan",
    "Ftrl",
    "Group",
    "Lamb",
    "LazyAdam",
    "Lion",
    "Lookahead",
    "LossScaleOptimizer",
    "Muon",
    "Nadam",
    "NovoGrad",
    "Prodigy",
    "RMSprop",
    "RectifiedAdam",
    "RowwiseAdagrad",
    "ScheduleFreeAdamW",
    "StableAdamW",
    "Yogi",
    "deserialize",
    "fuse",
    "get",
]
publish(globals())
__getattr__, __dir__ = from_stock(keras.optimizers, globals())
sys.modules[f"{__name__}.schedules"] = keras.optimizers.schedules  # For `import` statements.
