"""Twins of the `tf.compat.v1.train` optimizers, and those that TensorFlow 1 projects add."""

import tensorflow as tf

from tf_ops.python.optim.v1.adam_family import (
    AdaBoundOptimizer,
    AdaMaxOptimizer,
    AMSGradOptimizer,
    LazyAdamOptimizer,
    NadamOptimizer,
    RAdamOptimizer,
)
from tf_ops.python.optim.v1.bert import AdamWeightDecayOptimizer, LAMBOptimizer
from tf_ops.python.optim.v1.sign import AddSignOptimizer, PowerSignOptimizer
from tf_ops.python.optim.v1.twins import (
    AdadeltaOptimizer,
    AdagradDAOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    FtrlOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    ProximalAdagradOptimizer,
    ProximalGradientDescentOptimizer,
    RMSPropOptimizer,
)
from tf_ops.python.optim.v1.weight_decay import (
    AdamWOptimizer,
    MomentumWOptimizer,
    extend_with_decoupled_weight_decay,
)
from tf_ops.python.runtime.namespaces import from_stock, publish

__all__ = [
    "AMSGradOptimizer",
    "AdaBoundOptimizer",
    "AdaMaxOptimizer",
    "AdadeltaOptimizer",
    "AdagradDAOptimizer",
    "AdagradOptimizer",
    "AdamOptimizer",
    "AdamWOptimizer",
    "AdamWeightDecayOptimizer",
    "AddSignOptimizer",
    "FtrlOptimizer",
    "GradientDescentOptimizer",
    "LAMBOptimizer",
    "LazyAdamOptimizer",
    "MomentumOptimizer",
    "MomentumWOptimizer",
    "NadamOptimizer",
    "PowerSignOptimizer",
    "ProximalAdagradOptimizer",
    "ProximalGradientDescentOptimizer",
    "RAdamOptimizer",
    "RMSPropOptimizer",
    "extend_with_decoupled_weight_decay",
]
publish(globals())
__getattr__, __dir__ = from_stock(tf.compat.v1.train, globals())
