"""The retrieval task and its metric for Keras 2."""

import tf_ops.python.compat.needs_tf_keras  # noqa: F401 (says what to install)

# isort: split
import tf_keras

from tf_ops.python.nn.retrieval.layer import Retrieving
from tf_ops.python.nn.retrieval.top_k import TopK

_register = tf_keras.saving.register_keras_serializable(package="tf_ops.keras2")


@_register
class Retrieval(Retrieving, tf_keras.layers.Layer):
    """`tf_ops.layers.Retrieval` for Keras 2."""

    _keras = tf_keras


@_register
class FactorizedTopK(TopK, tf_keras.layers.Layer):
    """`tf_ops.metrics.FactorizedTopK` for Keras 2.

    Like TensorFlow Recommenders' class it is a layer, whose `metrics` are the results.
    """

    _keras = tf_keras
