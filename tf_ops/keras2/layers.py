"""Keras 2 layers."""

from tf_ops.python.nn.layers_keras2 import EmbedReduce

__all__ = ["EmbedReduce"]
