"""The ops under their registered names, with keyword arguments only, like `tf.raw_ops`."""

import tensorflow as tf

import tf_ops.python.nn.cross_entropy.batching
import tf_ops.python.nn.cross_entropy.gradients  # Registers them.
import tf_ops.python.nn.embedding.batching  # noqa: F401 (likewise)
from tf_ops.python.gen_nn_ops import *  # noqa: F403
from tf_ops.python.gen_state_ops import *  # noqa: F403
from tf_ops.python.gen_training_ops import *  # noqa: F403
from tf_ops.python.runtime.namespaces import from_stock

__getattr__, _ = from_stock(tf.raw_ops, globals())  # `dir` lists only our ops.
