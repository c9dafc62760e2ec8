"""Which data a Keras step must not take through XLA."""

import tensorflow as tf

from tf_ops.python.compat import private_jit


def varies_in_size(value: object) -> bool:
    """Whether it is ragged or sparse, or a Keras 3 tensor that stands for such a one."""
    return isinstance(value, tf.RaggedTensor | tf.SparseTensor) or any(
        getattr(value, kind, None) is True for kind in ("ragged", "sparse")
    )


def decline_xla_for(*data: object) -> None:
    """XLA has no strings, and compiles again for each number of ragged or sparse values."""
    for each in tf.nest.flatten(data):
        if varies_in_size(each) or (isinstance(each, tf.Tensor) and each.dtype == tf.string):
            return private_jit.decline_xla()
