"""Keras 3 layers on the pooled lookup."""

from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras, private_tf
from tf_ops.python.nn.bags import check_combiner
from tf_ops.python.nn.embedding import pool_last_axis
from tf_ops.python.nn.pooling import Table
from tf_ops.python.runtime.keras_names import register


@register
class EmbedReduce(keras.layers.Embedding):
    """`keras_rs.layers.EmbedReduce` on `tf_ops.nn.embedding_bag`: it looks up ids and pools them.

    Call it with dense, ragged or sparse ids, and perhaps a weight for each. The last axis is
    pooled, unless it is the only one. `combiner` is "mean", "sum" or "sqrtn", and the other
    arguments are `keras.layers.Embedding`'s. As in keras-rs, `mask_zero` does not keep id 0 out of
    a bag, and a negative id counts from the table's end.

    A graph that could be for serving gets TensorFlow's own ops, so that it runs without tf_ops.
    That is any graph traced outside `fit`, `evaluate`, `predict` and a gradient tape.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        weights: Any = None,
        combiner: str = "mean",
        **kwargs: Any,
    ) -> None:
        check_combiner(combiner)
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
        self.combiner = combiner

    def call(self, inputs: Any, weights: Any = None) -> Any:
        is_training_code = (
            tf.executing_eagerly() or private_tf.is_recording() or private_keras.is_in_keras_step()
        )
        table = Table(self.embeddings, portable=not is_training_code, autocast=False)
        dtype = self.compute_dtype
        if weights is not None:
            _check_weights(inputs.shape, weights.shape)
            dtype = keras.backend.result_type(dtype, weights.dtype)
        if inputs.dtype not in (tf.int32, tf.int64):
            inputs = tf.cast(inputs, tf.int32)
        if inputs.shape.rank <= 1:
            return tf.cast(self._look_up(table, inputs, weights), dtype)
        if weights is not None and weights.shape.rank < inputs.shape.rank:
            return tf.cast(self._weigh_bags(table, inputs, _dense(weights)), dtype)
        weights = _in_form_of(inputs, weights)
        return tf.cast(
            pool_last_axis(table, inputs, weights, combiner=self.combiner, from_end=True), dtype
        )

    def _look_up(self, table: Table, ids: Any, weights: Any) -> tf.Tensor:
        """Each id is a bag, whose weight cancels in a mean."""
        if weights is None or self.combiner != "sum":
            weights = None
        else:
            weights = tf.broadcast_to(_dense(weights), tf.shape(ids))[..., None]
        ids = tf.sparse.expand_dims(ids) if isinstance(ids, tf.SparseTensor) else ids[..., None]
        return pool_last_axis(table, ids, _in_form_of(ids, weights), combiner="sum", from_end=True)

    def _weigh_bags(self, table: Table, ids: Any, weights: tf.Tensor) -> tf.Tensor:
        """With one weight for a whole bag, keras-rs's divisor counts it once."""
        sums = pool_last_axis(table, ids, None, combiner="sum", from_end=True)
        weights = tf.cast(weights, sums.dtype)
        for _ in range(sums.shape.rank - weights.shape.rank):
            weights = weights[..., None]
        if self.combiner != "sum":
            divisors = weights if self.combiner == "mean" else tf.abs(weights)
            weights = tf.math.divide_no_nan(weights, divisors)
        return sums * weights

    def compute_output_shape(self, input_shape: Any, weights_shape: Any = None) -> tuple[Any, ...]:
        bags = input_shape if len(input_shape) <= 1 else input_shape[:-1]
        return (*bags, self.output_dim)

    def compute_output_spec(self, inputs: Any, weights: Any = None) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"combiner": self.combiner}


def _check_weights(ids: tf.TensorShape, weights: tf.TensorShape) -> None:
    if weights.rank > ids.rank or not ids[: weights.rank].is_compatible_with(weights):
        raise ValueError(f"`weights` has shape {weights}, which does not fit ids of shape {ids}.")


def _in_form_of(ids: Any, weights: Any) -> Any:
    """Where sparse ids have a gap, a dense weight belongs to nothing."""
    if not isinstance(ids, tf.SparseTensor):
        return _dense(weights)
    if weights is None or isinstance(weights, tf.SparseTensor | tf.RaggedTensor):
        return weights
    return ids.with_values(tf.gather_nd(weights, ids.indices))


def _dense(x: Any) -> Any:
    return tf.sparse.to_dense(x) if isinstance(x, tf.SparseTensor) else x
