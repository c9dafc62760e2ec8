"""Keras 2 layers."""

from tf_ops.python.nn.embedding.keras2 import EmbedReduce

__all__ = ["EmbedReduce"]
