"""Keras 3 layers."""

from tf_ops.python.nn.embedding.keras3 import EmbedReduce

__all__ = ["EmbedReduce"]
