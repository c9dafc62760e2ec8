"""Keras 2 layers on the pooled lookup."""

from typing import Any

import tensorflow as tf

import tf_ops.python.compat.needs_tf_keras  # noqa: F401 (says what to install)
from tf_ops.python.runtime.types import AnyTensor, Shape

# isort: split
import tf_keras

from tf_ops.python.compat import private_keras
from tf_ops.python.nn.embedding.pooling import Pooling
from tf_ops.python.nn.embedding.table import Table


@tf_keras.saving.register_keras_serializable(package="tf_ops.keras2")
class EmbedReduce(Pooling, tf_keras.layers.Embedding):
    """`tf_ops.layers.EmbedReduce` for Keras 2, with the arguments of its `Embedding`."""

    def __init__(
        self, *args: object, combiner: str = "mean", padding_id: int | None = None, **kwargs: object
    ) -> None:
        super().__init__(*args, **kwargs)
        self._set_pooling(combiner, padding_id)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if self.trainable and private_keras.is_used_by_keras_3([*args, *kwargs.values()]):
            raise TypeError(
                "tf_ops.keras2.layers.EmbedReduce is a Keras 2 layer, whose table a Keras 3 model "
                "would not train. Use tf_ops.layers.EmbedReduce."
            )
        return super().__call__(*args, **kwargs)

    def call(self, inputs: AnyTensor, weights: AnyTensor | None = None) -> AnyTensor:
        pooled = self.pool(Table(self.embeddings, autocast=False), inputs, weights)
        return tf.cast(pooled, self.compute_dtype)

    def compute_mask(self, inputs: AnyTensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        """For dense ids, the bags that hold more than padding."""
        spec = getattr(inputs, "type_spec", None) or tf.type_spec_from_value(inputs)
        if not isinstance(spec, tf.TensorSpec) or not self._has_mask(inputs):
            return None
        counts = tf.not_equal(inputs, 0)
        return counts if len(inputs.shape) <= 1 else tf.reduce_any(counts, -1)

    def compute_output_shape(self, input_shape: Shape, weights_shape: Shape | None = None) -> Any:
        return tf.TensorShape(super().compute_output_shape(input_shape))
