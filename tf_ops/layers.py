"""Keras 3 layers."""

from tf_ops.python.nn.embedding.keras3 import EmbedReduce
from tf_ops.python.nn.id_map.keras3 import DynamicEmbedding
from tf_ops.python.nn.retrieval.keras3 import Retrieval
from tf_ops.python.runtime.namespaces import publish

__all__ = ["DynamicEmbedding", "EmbedReduce", "Retrieval"]
publish(globals())
