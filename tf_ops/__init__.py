"""Fast TensorFlow ops for training, behind drop-in optimizers."""

from tf_ops import losses, nn, optimizers, raw_ops, state_ops, train
from tf_ops.state_ops import scatter_add

__all__ = ["losses", "nn", "optimizers", "raw_ops", "scatter_add", "state_ops", "train"]
