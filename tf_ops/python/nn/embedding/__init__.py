"""Pooled lookups in embedding tables."""

from tf_ops.python.nn.embedding.functions import (
    embedding_bag,
    embedding_lookup_sparse,
    safe_embedding_lookup_sparse,
)

__all__ = ["embedding_bag", "embedding_lookup_sparse", "safe_embedding_lookup_sparse"]
