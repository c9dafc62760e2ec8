"""Pools bags in a table, which may be a tensor, a variable or shards."""

import contextlib
import itertools
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python import gen_nn_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.nn.bags import Bags, in_shape, refuse
from tf_ops.python.runtime import devices
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.errors import ArgumentError

Shard = Any  # A resource variable or a tensor.


class Table:
    """Consecutive rows lie in consecutive shards, as in `tf.nn`."""

    def __init__(self, params: Any, portable: bool = False, autocast: bool = True) -> None:
        """Args:
        portable: Asks for TensorFlow's own ops, as an export does.
        autocast: Whether the result takes the dtype that a mixed policy reads the table in.
        """
        self.shards = _shards(params)
        if not self.shards:
            raise ValueError("The table is missing: expected a tensor, a variable or their shards.")
        # Under a mixed policy, a variable of either Keras has the dtype that it is read as.
        self.dtype = getattr(self.shards[0], "true_dtype", self.shards[0].dtype).base_dtype
        if not self.dtype.is_floating:
            raise TypeError(f"The table must hold real numbers, but has dtype {self.dtype.name}.")
        self.wide = compute_dtype(self.dtype)
        first = params[0] if isinstance(params, list | tuple) else params
        read_as = (first if isinstance(first, keras.Variable) else self.shards[0]).dtype
        self._result_dtype = tf.as_dtype(read_as).base_dtype if autocast else self.dtype
        self._portable = portable or private_tf.is_exporting()

    def pool(self, bags: Bags, max_norm: Any = None) -> tf.Tensor:
        return tf.cast(self._pool(bags, max_norm), self._result_dtype)

    def _pool(self, bags: Bags, max_norm: Any = None) -> tf.Tensor:
        if bags.weights is not None and not bags.weights.shape.is_compatible_with(bags.ids.shape):
            raise ArgumentError.saying(
                f"weights has shape {bags.weights.shape}, but must have shape {bags.ids.shape}: "
                "one for each id."
            )
        if bags.weights is not None:
            weights = in_shape(bags.weights, bags.ids, "The weights do not fit the ids.")
            bags = replace(bags, weights=weights)
        if bags.weights is not None or len(self.shards) > 1:
            bags = bags.weighed_for(bags.combiner, self.wide)
        if max_norm is None and len(self.shards) == 1:
            return self._pool_shard(self.shards[0], bags)
        starts = self._starts(bags.ids.dtype)
        outside = bags.counts() & ((bags.ids < 0) | (bags.ids >= starts[-1]))
        with tf.control_dependencies([refuse(outside, bags.ids, "An id is outside the table.")]):
            bags = replace(bags, ids=tf.identity(bags.ids))
        if max_norm is not None:
            return self._pool_clipped(bags, max_norm)
        parts = []
        for shard, (start, end) in zip(self.shards, itertools.pairwise(starts), strict=True):
            inside = bags.counts() & (bags.ids >= start) & (bags.ids < end)
            part = self._pool_shard(shard, bags.keeping(inside, bags.ids - start))
            parts.append(tf.cast(part, self.wide))
        return tf.cast(tf.add_n(parts), self.dtype)

    def _starts(self, dtype: tf.DType) -> list[tf.Tensor]:
        sizes = [_rows(shard) for shard in self.shards]
        return [tf.cast(start, dtype) for start in itertools.accumulate(sizes, initial=0)]

    def _pool_clipped(self, bags: Bags, max_norm: Any) -> tf.Tensor:
        """This holds a row for each distinct id."""
        ids, positions = tf.unique(tf.reshape(bags.ids, [-1]))
        rows = self._pool(Bags(ids[:, None], padding_id=bags.padding_id))
        rows = tf.clip_by_norm(rows, max_norm, list(range(1, rows.shape.rank)))
        positions = tf.reshape(positions, tf.shape(bags.ids))
        return self._pool_shard(rows, bags.keeping(bags.counts(), positions))

    def _pool_shard(self, shard: Shard, bags: Bags) -> tf.Tensor:
        is_variable = isinstance(shard, tf.Variable)
        if self._portable or not devices.can_run(shard.device if is_variable else None):
            return self._pool_by_stock(shard, bags)
        arguments = bags.arguments(self.wide)
        if not is_variable:
            return gen_nn_ops.embedding_bag(shard, **arguments)
        handle = private_tf.watched_handle(shard)
        # Across replicas the handle's own device counts, and without one the caller's.
        is_placed = shard.device and not isinstance(shard, tf.distribute.DistributedValues)
        with tf.device(shard.device) if is_placed else contextlib.nullcontext():
            return gen_nn_ops.resource_embedding_bag(handle, T=self.dtype, **arguments)

    def _pool_by_stock(self, shard: Shard, bags: Bags) -> tf.Tensor:
        bags = bags.weighed_for(bags.combiner, self.wide)
        if bags.splits is None:
            shape = tf.shape(bags.ids)[:-1]
            owners = tf.range(tf.size(bags.ids)) // tf.maximum(tf.shape(bags.ids)[-1], 1)
        else:
            shape, owners = tf.shape(bags.splits) - 1, bags.bag_of_each()
        weights = tf.ones_like(bags.ids, self.wide) if bags.weights is None else bags.weights
        ids, weights = tf.reshape(bags.ids, [-1]), tf.reshape(weights, [-1])
        if bags.padding_id is not None:
            counts = tf.reshape(bags.counts(), [-1])
            ids, weights, owners = (tf.boolean_mask(x, counts) for x in (ids, weights, owners))
        if bags.from_end:
            ids = tf.where(ids < 0, ids + tf.cast(_rows(shard), ids.dtype), ids)
        if private_tf.is_recording():  # So that the gradient has each id once.
            ids, positions = tf.unique(ids)
            rows = tf.gather(tf.gather(shard, ids), positions)
        else:
            rows = tf.gather(shard, ids)
        terms = tf.cast(rows, self.wide) * tf.reshape(weights, [-1, *[1] * (shard.shape.rank - 1)])
        sums = tf.math.unsorted_segment_sum(terms, owners, tf.reduce_prod(shape))
        pooled = tf.reshape(sums, tf.concat([shape, tf.shape(sums)[1:]], 0))
        known = bags.ids.shape[:-1] if bags.splits is None else tf.TensorShape([None])
        pooled.set_shape(known.concatenate(shard.shape[1:]))
        return tf.cast(pooled, self.dtype)


def _rows(shard: Shard) -> int | tf.Tensor:
    return tf.shape(shard)[0] if shard.shape[0] is None else shard.shape[0]


def _shards(params: Any) -> list[Shard]:
    if private_tf.is_sharded(params):
        return list(params.variables)
    if isinstance(params, keras.Variable):
        from tf_ops.python.compat import private_keras  # Only those who use Keras 3 need it.

        return [private_keras.without_autocast(params)]
    if params is None:
        return []
    is_list = isinstance(params, list | tuple) and not any(
        isinstance(p, list | float) for p in params
    )
    if is_list or private_tf.is_partitioned(params):
        return [shard for each in params for shard in _shards(each)]
    is_resource = isinstance(params, tf.Variable) and not private_tf.is_ref(params)
    return [params if is_resource else tf.convert_to_tensor(params)]
