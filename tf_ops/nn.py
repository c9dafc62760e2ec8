"""Stands in for `tf.nn`, with twins of its cross-entropies and pooled lookups."""

import tensorflow as tf

from tf_ops.python.nn.cross_entropy.functions import (
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from tf_ops.python.nn.embedding.functions import (
    embedding_bag,
    embedding_lookup_sparse,
    safe_embedding_lookup_sparse,
)
from tf_ops.python.nn.head.functions import label_rank, linear_cross_entropy
from tf_ops.python.nn.id_map.standalone import IdMap
from tf_ops.python.nn.retrieval.in_batch import in_batch_softmax_loss
from tf_ops.python.nn.retrieval.sampled import sampled_softmax_loss
from tf_ops.python.runtime.namespaces import from_stock, publish

__all__ = [
    "IdMap",
    "embedding_bag",
    "embedding_lookup_sparse",
    "in_batch_softmax_loss",
    "label_rank",
    "linear_cross_entropy",
    "safe_embedding_lookup_sparse",
    "sampled_softmax_loss",
    "softmax_cross_entropy_with_logits",
    "sparse_softmax_cross_entropy_with_logits",
]
publish(globals())
__getattr__, __dir__ = from_stock(tf.nn, globals())
