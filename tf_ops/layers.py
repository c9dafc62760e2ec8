"""Keras 3 layers."""

from tf_ops.python.nn.layers import EmbedReduce

__all__ = ["EmbedReduce"]
