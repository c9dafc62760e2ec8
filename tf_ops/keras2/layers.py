"""Keras 2 layers."""

from tf_ops.python.nn.embedding.keras2 import EmbedReduce
from tf_ops.python.nn.id_map.keras2 import DynamicEmbedding
from tf_ops.python.nn.retrieval.keras2 import Retrieval
from tf_ops.python.runtime.namespaces import publish

__all__ = ["DynamicEmbedding", "EmbedReduce", "Retrieval"]
publish(globals())
