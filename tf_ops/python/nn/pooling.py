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
from tf_ops.python.nn.rows import beside, zero_unless
from tf_ops.python.runtime import devices, distribute, warn
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.errors import ArgumentError

Shard = Any  # A resource variable or a tensor.


class Table:
    """Consecutive rows lie in consecutive shards, as in `tf.nn`."""

    def __init__(
        self, params: Any, portable: bool = False, autocast: bool = True, learns: bool = True
    ) -> None:
        """Args:
        portable: Asks for TensorFlow's own ops, as an export does.
        autocast: Whether the result takes the dtype that a mixed policy reads the table in.
        learns: False promises that no gradient will be taken.
        """
        self.shards = _shards(params)
        if not self.shards:
            raise ValueError("The table is missing: expected a tensor, a variable or their shards.")
        # Under a mixed policy, a variable of either Keras has the dtype that it is read as.
        self.dtype = getattr(self.shards[0], "true_dtype", self.shards[0].dtype).base_dtype
        if not (self.dtype.is_floating or self.dtype.is_integer):
            raise TypeError(f"The table must hold real numbers, but has dtype {self.dtype.name}.")
        dtypes = {
            getattr(shard, "true_dtype", shard.dtype).base_dtype.name for shard in self.shards
        }
        if len(dtypes) > 1:
            raise TypeError(f"A table's shards must have one dtype, but have {sorted(dtypes)}.")
        self.wide = compute_dtype(self.dtype)
        first = params[0] if isinstance(params, list | tuple) else params
        read_as = (first if isinstance(first, keras.Variable) else self.shards[0]).dtype
        self._result_dtype = tf.as_dtype(read_as).base_dtype if autocast else self.dtype
        self._learns = learns
        self._portable = portable or private_tf.is_exporting()

    def pool(self, bags: Bags, max_norm: Any = None) -> tf.Tensor:
        if self.dtype.is_integer and (bags.combiner != "sum" or max_norm is not None):
            raise TypeError(f'A table of {self.dtype.name} takes only "sum", and no `max_norm`.')
        is_learned = False
        if bags.weights is not None:
            is_learned = self._learns and _may_get_gradient(bags.weights)
            bags = replace(bags, weights=_fitting(bags.weights, bags.ids))
        if bags.weights is not None or len(self.shards) > 1:
            bags = self._weighed(bags)
        if max_norm is not None or (is_learned and self._may_change()):
            pooled = self._pool_copies(bags, max_norm)
        else:
            pooled = self._pool_shards(bags)
        if bags.void is not None:
            pooled = zero_unless(~bags.void, pooled)
        return tf.cast(pooled, self._result_dtype)

    def _weighed(self, bags: Bags) -> Bags:
        totals_in = self.wide if self._portable else tf.float64  # LiteRT has no float64.
        return bags.weighed_for(self.wide, sum(map(_rows, self.shards)), totals_in)

    def _may_change(self) -> bool:
        """Whether the gradient of our op would read rows that may have been written since."""
        has_variables = any(isinstance(shard, tf.Variable) for shard in self.shards)
        return has_variables and not self._portable and not private_tf.in_xla()

    def _checked(self, bags: Bags) -> Bags:
        """For ids that no op sees as they are. Like the op, it raises only on the CPU."""
        if devices.is_gpu(_device_of(self.shards[0])):
            return bags
        outside = bags.counts() & ~bags.inside(sum(map(_rows, self.shards)))
        with tf.control_dependencies([refuse(outside, bags.ids, "An id is outside the table.")]):
            return replace(bags, ids=tf.identity(bags.ids))

    def _pool_shards(self, bags: Bags) -> tf.Tensor:
        if len(self.shards) == 1:
            return self._pool_shard(self.shards[0], bags)
        bags, parts = self._checked(bags), []
        starts = itertools.accumulate(map(_rows, self.shards), initial=0)
        bounds = itertools.pairwise(tf.cast(start, bags.ids.dtype) for start in starts)
        for shard, (start, end) in zip(self.shards, bounds, strict=True):
            inside = bags.counts() & (bags.ids >= start) & (bags.ids < end)
            part = self._pool_shard(shard, bags.keeping(inside, bags.ids - start))
            parts.append(tf.cast(part, self.wide))
        return tf.cast(tf.add_n(parts), self.dtype)

    def _pool_copies(self, bags: Bags, max_norm: Any) -> tf.Tensor:
        """This holds a row for each distinct id."""
        bags = self._checked(bags)
        ids = tf.reshape(bags.ids, [-1])
        # Each iteration of `tf.vectorized_map` must have as many.
        is_vectorized = not tf.executing_eagerly() and private_tf.is_vectorizing()
        ids, positions = (ids, tf.range(tf.size(ids))) if is_vectorized else tf.unique(ids)
        rows = self._pool_shards(
            Bags(ids[:, None], padding_id=bags.padding_id, from_end=bags.from_end)
        )
        if max_norm is not None:
            rank = rows.shape.rank
            axes = tf.range(1, tf.rank(rows)) if rank is None else list(range(1, rank))
            rows = tf.clip_by_norm(rows, max_norm, axes)
        inside = bags.inside(sum(map(_rows, self.shards)))
        return self._pool_shard(rows, bags.keeping(inside, tf.reshape(positions, tf.shape(inside))))

    def _pool_shard(self, shard: Shard, bags: Bags) -> tf.Tensor:
        if self.dtype.is_integer:
            warn.once(Table, "A table of integers is looked up by TensorFlow's own ops.")
        if self._portable or self.dtype.is_integer or not devices.can_run(_device_of(shard)):
            return self._pool_by_stock(shard, bags)
        arguments = bags.arguments(self.wide)
        if not isinstance(shard, tf.Variable):
            return gen_nn_ops.embedding_bag(shard, **arguments)
        handle = private_tf.watched_handle(distribute.local_values(shard)[0])
        if private_tf.in_xla() and bags.weights is not None:  # There a read copies nothing.
            table = tf.raw_ops.ReadVariableOp(resource=handle, dtype=self.dtype)
            return gen_nn_ops.embedding_bag(table, **arguments)
        # Across replicas the handle's own device counts, and without one the caller's.
        is_placed = shard.device and not isinstance(shard, tf.distribute.DistributedValues)
        with tf.device(shard.device) if is_placed else contextlib.nullcontext():
            return gen_nn_ops.resource_embedding_bag(handle, T=self.dtype, **arguments)

    def _pool_by_stock(self, shard: Shard, bags: Bags) -> tf.Tensor:
        bags = bags.weighed_for(self.wide, _rows(shard), self.wide)
        if bags.splits is None:
            shape = tf.shape(bags.ids)[:-1]
            owners = tf.range(tf.size(bags.ids)) // tf.maximum(tf.shape(bags.ids)[-1], 1)
        else:
            shape, owners = tf.shape(bags.splits) - 1, bags.bag_of_each()
        weights = tf.ones_like(bags.ids, self.wide) if bags.weights is None else bags.weights
        members = [
            tf.reshape(x, [-1]) for x in (bags.ids, weights, bags.inside(_rows(shard)), owners)
        ]
        if bags.padding_id is not None:
            members = [tf.boolean_mask(x, tf.reshape(bags.counts(), [-1])) for x in members]
        ids, weights, inside, owners = members
        if bags.from_end:
            ids = tf.where(inside & (ids < 0), ids + tf.cast(_rows(shard), ids.dtype), ids)
        if private_tf.is_recording():  # So that the gradient has each id once.
            ids, positions = tf.unique(ids)
            rows = tf.gather(tf.gather(shard, ids), positions)
        else:
            rows = tf.gather(shard, ids)
        # For an id outside the table, `gather` raises on the CPU, and under XLA takes another row.
        terms = zero_unless(inside, tf.cast(rows, self.wide)) * beside(weights, rows)
        sums = tf.math.unsorted_segment_sum(terms, owners, tf.reduce_prod(shape))
        pooled = tf.reshape(sums, tf.concat([shape, tf.shape(sums)[1:]], 0))
        known = bags.ids.shape[:-1] if bags.splits is None else tf.TensorShape([None])
        pooled.set_shape(known.concatenate(shard.shape[1:]))
        return tf.cast(pooled, self.dtype)


def _may_get_gradient(weights: tf.Tensor) -> bool:
    """A graph that is traced without a tape may be differentiated later."""
    if tf.executing_eagerly() or private_tf.is_recording():
        return private_tf.is_watched(weights)
    source = tf.convert_to_tensor(weights).op
    while source.type in ("Identity", "Cast", "Reshape", "GatherNd"):
        source = source.inputs[0].op
    return source.type not in ("Const", "StopGradient")


def _fitting(weights: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    if not weights.shape.is_compatible_with(ids.shape):
        raise ArgumentError.saying(
            f"weights has shape {weights.shape}, but must have shape {ids.shape}: one for each id."
        )
    return in_shape(weights, ids, "The weights do not fit the ids.")


def _device_of(shard: Shard) -> str | None:
    return shard.device if isinstance(shard, tf.Variable) else None


def _rows(shard: Shard) -> int | tf.Tensor:
    return tf.shape(shard, tf.int64)[0] if shard.shape[0] is None else shard.shape[0]


def _shards(params: Any) -> list[Shard]:
    if private_tf.is_sharded(params):
        return list(params.variables)
    if isinstance(params, keras.Variable):
        from tf_ops.python.compat import private_keras  # Only those who use Keras 3 need it.

        return [private_keras.without_autocast(params)]
    if params is None:
        return []
    is_list = isinstance(params, list | tuple) and not any(
        isinstance(p, list | float | int) for p in params
    )
    if is_list or private_tf.is_partitioned(params):
        return [shard for each in params for shard in _shards(each)]
    is_resource = isinstance(params, tf.Variable) and not private_tf.is_ref(params)
    return [params if is_resource else tf.convert_to_tensor(params)]
