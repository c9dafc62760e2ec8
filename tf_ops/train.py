"""Drop-in twins of the `tf.compat.v1.train` optimizers."""

from tf_ops.python.v1.twins import AdamOptimizer, RMSPropOptimizer

__all__ = ["AdamOptimizer", "RMSPropOptimizer"]
