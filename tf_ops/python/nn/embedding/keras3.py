"""Keras 3 layers on the pooled lookup."""

from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.nn.embedding.pooling import Pooling
from tf_ops.python.nn.embedding.table import Table
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.types import AnyTensor
from tf_ops.python.runtime.xla import varies_in_size


@register
class EmbedReduce(Pooling, keras.layers.Embedding):
    """`keras_rs.layers.EmbedReduce` on `tf_ops.nn.embedding_bag`: it looks up ids and pools them.

    Call it with dense, ragged or sparse ids, and perhaps a weight for each. The last axis is
    pooled, unless it is the only one. `combiner` is "mean", "sum" or "sqrtn". `padding_id` is an id
    that does not count, as 0 is with `mask_zero=True`. The other arguments are
    `keras.layers.Embedding`'s. As in keras-rs, a negative id counts from the table's end.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        weights: AnyTensor | None = None,
        combiner: str = "mean",
        *,
        padding_id: int | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            input_dim,
            output_dim,
            embeddings_initializer,
            embeddings_regularizer,
            embeddings_constraint,
            mask_zero,
            weights,
            **kwargs,
        )
        self._set_pooling(combiner, padding_id)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if self.trainable and private_keras.is_used_by_keras_2([*args, *kwargs.values()]):
            raise TypeError(
                "tf_ops.layers.EmbedReduce is a Keras 3 layer, whose table a Keras 2 model would "
                "not train. Use tf_ops.keras2.layers.EmbedReduce."
            )
        if any(map(varies_in_size, [*args, *kwargs.values()])):
            self.supports_jit = False  # XLA would compile again for each number of ids.
        return super().__call__(*args, **kwargs)

    def call(self, inputs: AnyTensor, weights: AnyTensor | None = None) -> AnyTensor:
        table = Table(self.embeddings, autocast=False)
        dtype = self.compute_dtype
        if weights is not None:
            dtype = keras.backend.result_type(dtype, weights.dtype)
        return tf.cast(self.pool(table, inputs, weights), dtype)

    def compute_mask(self, inputs: AnyTensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        """For dense ids, the bags that hold more than padding."""
        if varies_in_size(inputs) or not self._has_mask(inputs):
            return None
        counts = keras.ops.not_equal(inputs, 0)
        return counts if len(inputs.shape) <= 1 else keras.ops.any(counts, -1)

    def compute_output_spec(
        self, inputs: AnyTensor, weights: AnyTensor | None = None
    ) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self.compute_dtype)
