"""Stands in for the softmax cross-entropy functions of `tf.nn`."""

from tf_ops.python.cross_entropy import (
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from tf_ops.python.linear_cross_entropy import linear_cross_entropy

__all__ = [
    "linear_cross_entropy",
    "softmax_cross_entropy_with_logits",
    "sparse_softmax_cross_entropy_with_logits",
]
