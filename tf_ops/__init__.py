"""Fast TensorFlow ops for training, behind drop-in optimizers."""

from tf_ops import optimizers, raw_ops, train

__all__ = ["optimizers", "raw_ops", "train"]
