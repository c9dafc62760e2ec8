"""What `EmbedReduce` computes, in either Keras."""

import warnings
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tf_ops.python.nn.embedding.bags import check_combiner
from tf_ops.python.nn.embedding.functions import pool_last_axis
from tf_ops.python.nn.embedding.table import Table
from tf_ops.python.runtime.types import AnyTensor, Config, Shape, TensorLike
from tf_ops.python.runtime.xla import decline_xla_for


@dataclass(frozen=True)
class Pooler:
    """Pools the last axis of ids as keras-rs's layer does, with weights in any of its forms."""

    combiner: str
    padding_id: int | None = None

    def pool(self, table: Table, ids: AnyTensor, weights: AnyTensor | None) -> AnyTensor:
        decline_xla_for(ids, weights)
        if ids.shape.rank is None or (weights is not None and weights.shape.rank is None):
            raise ValueError(
                "The layer must know the rank of its ids and weights, since it pools the last "
                "axis unless that is the only one. Give them a shape such as [None, None]."
            )
        if weights is not None:
            _check_weights(ids.shape, weights.shape)
        if ids.dtype not in (tf.int32, tf.int64):
            ids = tf.cast(ids, tf.int32)
        if ids.shape.rank <= 1:
            return self._look_up(table, ids, weights)
        if weights is not None and weights.shape.rank < ids.shape.rank:
            return self._weigh_bags(table, ids, _dense(weights))
        return self._pool_last_axis(table, ids, weights, self.combiner)

    def _pool_last_axis(
        self, table: Table, ids: AnyTensor, weights: AnyTensor | None, combiner: str
    ) -> AnyTensor:
        options = {"combiner": combiner, "padding_id": self.padding_id, "from_end": True}
        return pool_last_axis(table, ids, _in_form_of(ids, weights), **options)

    def _look_up(self, table: Table, ids: AnyTensor, weights: AnyTensor | None) -> tf.Tensor:
        """Each id is a bag, whose weight cancels in a mean."""
        if weights is None or self.combiner != "sum":
            weights = None
        else:
            weights = tf.broadcast_to(_dense(weights), tf.shape(ids))[..., None]
        ids = tf.sparse.expand_dims(ids) if isinstance(ids, tf.SparseTensor) else ids[..., None]
        return self._pool_last_axis(table, ids, weights, "sum")

    def _weigh_bags(self, table: Table, ids: AnyTensor, weights: tf.Tensor) -> tf.Tensor:
        """With one weight for a whole bag, keras-rs's divisor counts it once."""
        sums = self._pool_last_axis(table, ids, None, "sum")
        weights = tf.cast(weights, sums.dtype)
        for _ in range(sums.shape.rank - weights.shape.rank):
            weights = weights[..., None]
        if self.combiner != "sum":
            divisors = weights if self.combiner == "mean" else tf.abs(weights)
            weights = tf.math.divide_no_nan(weights, divisors)
        return sums * weights


class Pooling:
    """It goes before a Keras's `Embedding`."""

    mask_zero: bool
    output_dim: int

    def _set_pooling(self, combiner: str, padding_id: int | None) -> None:
        check_combiner(combiner)
        if self.mask_zero and padding_id not in (None, 0):
            raise ValueError(f"`mask_zero=True` pads with 0, but `padding_id` is {padding_id}.")
        self.combiner = combiner
        self.padding_id = 0 if self.mask_zero else None if padding_id is None else int(padding_id)

    def pool(self, table: Table, ids: AnyTensor, weights: AnyTensor | None) -> AnyTensor:
        return Pooler(self.combiner, self.padding_id).pool(table, ids, weights)

    def _has_mask(self, ids: AnyTensor) -> bool:
        """Whether the result has places to mask. A matrix of ids leaves only the batch."""
        return self.mask_zero and len(ids.shape) != 2

    def compute_output_shape(
        self, input_shape: Shape, weights_shape: Shape | None = None
    ) -> tuple[Any, ...]:
        bags = input_shape if len(input_shape) <= 1 else input_shape[:-1]
        return (*bags, self.output_dim)

    def get_config(self) -> Config:
        """Without padding it is keras-rs's."""
        padding = {} if self.padding_id is None else {"padding_id": self.padding_id}
        return super().get_config() | {"combiner": self.combiner} | padding  # type: ignore[misc]

    @classmethod
    def from_config(cls, config: Config) -> Any:
        """A stored model must predict what it predicted."""
        layer = super().from_config(config)  # type: ignore[misc]
        if layer.mask_zero and "padding_id" not in config:
            layer.padding_id = None
            warnings.warn(
                f"The layer {layer.name!r} was saved when `mask_zero=True` still pooled id 0 with "
                "the others, so it goes on doing that. To leave id 0 out, set its `padding_id` to "
                "0, compile again, and train on.",
                stacklevel=2,
            )
        return layer


def _check_weights(ids: tf.TensorShape, weights: tf.TensorShape) -> None:
    if weights.rank > ids.rank or not ids[: weights.rank].is_compatible_with(weights):
        raise ValueError(f"`weights` has shape {weights}, which does not fit ids of shape {ids}.")


def _in_form_of(ids: AnyTensor, weights: AnyTensor | None) -> AnyTensor:
    """Where sparse ids have a gap, a weight belongs to nothing."""
    if not isinstance(ids, tf.SparseTensor):
        return _dense(weights)
    if weights is None or isinstance(weights, tf.RaggedTensor):
        return weights
    if not isinstance(weights, tf.SparseTensor):
        return ids.with_values(tf.gather_nd(weights, ids.indices))
    return weights if weights.indices is ids.indices else ids.with_values(_at(weights, ids))


def _at(weights: tf.SparseTensor, ids: tf.SparseTensor) -> tf.Tensor:
    """The weight of each id, or zero where there is none. Neither is made dense."""
    shape = tf.maximum(ids.dense_shape, weights.dense_shape)
    strides = tf.math.cumprod(shape, exclusive=True, reverse=True)
    given, wanted = (tf.reduce_sum(each.indices * strides, 1) for each in (weights, ids))
    order = tf.argsort(given)
    places = tf.math.invert_permutation(order)  # A gather would give them a sparse gradient.
    values = tf.math.unsorted_segment_sum(weights.values, places, tf.size(order) + 1)
    given = tf.concat([tf.gather(given, order), [tf.int64.max]], 0)
    found = tf.searchsorted(given, wanted)
    values = tf.gather(values, found)
    return tf.where(tf.equal(tf.gather(given, found), wanted), values, tf.zeros_like(values))


def _dense(x: AnyTensor) -> TensorLike:
    return tf.sparse.to_dense(x) if isinstance(x, tf.SparseTensor) else x
