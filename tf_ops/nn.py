"""Stands in for `tf.nn`, with twins of its softmax cross-entropy functions."""

import tensorflow as tf

from tf_ops.python.nn.cross_entropy import (
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from tf_ops.python.nn.linear_cross_entropy import linear_cross_entropy
from tf_ops.python.runtime.stock_names import from_stock

__all__ = [
    "linear_cross_entropy",
    "softmax_cross_entropy_with_logits",
    "sparse_softmax_cross_entropy_with_logits",
]
__getattr__, __dir__ = from_stock(tf.nn, globals())
