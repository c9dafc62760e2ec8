"""Pools bags in a table, which may be a tensor, a variable or shards."""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import keras
import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.embedding import by_stock as embedding_by_stock
from tf_ops.python.nn.embedding import ops
from tf_ops.python.nn.embedding.bags import Bags, in_shape, refuse
from tf_ops.python.nn.rows import zero_unless
from tf_ops.python.runtime import devices, distribute, warn
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.errors import ArgumentError
from tf_ops.python.runtime.gradients import densify
from tf_ops.python.runtime.types import Gradient, Scalar, TensorLike

Shard: TypeAlias = tf.Variable | tf.Tensor
Params: TypeAlias = TensorLike | keras.Variable | Sequence[Shard]  # A table, as users give it.


class Table:
    """Consecutive rows lie in consecutive shards, as in `tf.nn`."""

    def __init__(self, params: Params, autocast: bool = True) -> None:
        """With `autocast`, the result takes the dtype that a mixed policy reads the table in."""
        self.shards = shards_of(params)
        if not self.shards:
            raise ValueError("The table is missing: expected a tensor, a variable or their shards.")
        self.dtype = _stored_dtype(self.shards[0])
        if not (self.dtype.is_floating or self.dtype.is_integer):
            raise TypeError(f"The table must hold real numbers, but has dtype {self.dtype.name}.")
        dtypes = {_stored_dtype(shard).name for shard in self.shards}
        if len(dtypes) > 1:
            raise TypeError(f"A table's shards must have one dtype, but have {sorted(dtypes)}.")
        self.wide = compute_dtype(self.dtype)
        first = params[0] if isinstance(params, list | tuple) else params
        read_as = (first if isinstance(first, keras.Variable) else self.shards[0]).dtype
        self._result_dtype = tf.as_dtype(read_as).base_dtype if autocast else self.dtype

    def pool(self, bags: Bags, max_norm: Scalar | None = None) -> tf.Tensor:
        if self.dtype.is_integer and (bags.combiner != "sum" or max_norm is not None):
            raise TypeError(f'A table of {self.dtype.name} takes only "sum", and no `max_norm`.')
        with self._on_its_device():
            return self._pool(bags, max_norm)

    def _on_its_device(self) -> contextlib.AbstractContextManager[None]:
        """For the work around a lookup. A parameter server is spared that."""
        places = {_own_device(shard) for shard in self.shards}
        device = places.pop() if len(places) == 1 else ""
        return devices.on(device if devices.is_local(device) else "")

    def _pool(self, bags: Bags, max_norm: Scalar | None) -> tf.Tensor:
        is_learned = False
        if bags.weights is not None:
            is_learned = self._may_change() and _may_get_gradient(bags.weights)
            bags = replace(bags, weights=_fitting(bags.weights, bags.ids))
        if bags.weights is not None or len(self.shards) > 1:
            bags = bags.weighed_for(self.wide, self._rows(), _pool_shard, _spread)
        if max_norm is not None or (is_learned and private_tf.is_watched(bags.weights)):
            pooled = _pool_shard(*self._copies(self._checked(bags), max_norm))
        elif is_learned:
            pooled = self._pool_for_a_later_gradient(bags)
        else:
            pooled = self._pool_checked(bags)
        if bags.void is not None:
            pooled = zero_unless(~bags.void, pooled)
        return tf.cast(pooled, self._result_dtype)

    def _rows(self) -> int | tf.Tensor:
        return sum(map(_rows, self.shards))

    def _may_change(self) -> bool:
        """Whether the gradient of our op would read rows that may have been written since."""
        variables = [shard for shard in self.shards if isinstance(shard, tf.Variable)]
        uses_our_op = self.dtype.is_floating and not any(
            devices.falls_back(var.device) for var in variables
        )
        return bool(variables) and uses_our_op and not private_tf.in_xla()

    def _checked(self, bags: Bags) -> Bags:
        """For ids that no op sees as they are. Like the op, it raises only on the CPU."""
        if devices.is_gpu(_device_of(self.shards[0])):
            return bags
        outside = bags.counts() & ~bags.inside(self._rows())
        with tf.control_dependencies([refuse(outside, bags.ids, "An id is outside the table.")]):
            return replace(bags, ids=tf.identity(bags.ids))

    def _pool_checked(self, bags: Bags) -> tf.Tensor:
        return self._pool_shards(bags if len(self.shards) == 1 else self._checked(bags))

    def _pool_shards(self, bags: Bags) -> tf.Tensor:
        if len(self.shards) == 1:
            return _pool_shard(self.shards[0], bags)
        starts, parts = itertools.accumulate(map(_rows, self.shards), initial=0), []
        bounds = itertools.pairwise(tf.cast(start, bags.ids.dtype) for start in starts)
        for shard, (start, end) in zip(self.shards, bounds, strict=True):
            inside = bags.counts() & (bags.ids >= start) & (bags.ids < end)
            part = _pool_shard(shard, bags.keeping(inside, bags.ids - start))
            parts.append(tf.cast(part, self.wide))
        return tf.cast(tf.add_n(parts), self.dtype)

    def _copies(self, bags: Bags, max_norm: Scalar | None = None) -> tuple[tf.Tensor, Bags]:
        """A table with a copy of each distinct row, and the same bags in it."""
        ids = tf.reshape(bags.ids, [-1])
        # Each iteration of `tf.vectorized_map` must have as many.
        is_vectorized = not tf.executing_eagerly() and private_tf.is_vectorizing()
        # TensorFlow would keep int32 positions in the host's memory.
        ids, positions = (
            (ids, tf.range(tf.size(ids))) if is_vectorized else tf.unique(ids, tf.int64)
        )
        rows = self._pool_shards(
            Bags(ids[:, None], padding_id=bags.padding_id, from_end=bags.from_end)
        )
        if max_norm is not None:
            rank = rows.shape.rank
            axes = tf.range(1, tf.rank(rows)) if rank is None else list(range(1, rank))
            rows = tf.clip_by_norm(rows, max_norm, axes)
        inside = bags.inside(self._rows())
        return rows, bags.keeping(inside, tf.reshape(positions, tf.shape(inside)))

    def _pool_for_a_later_gradient(self, bags: Bags) -> tf.Tensor:
        """Only the weights' gradient reads the copies, so a graph without it does not make them."""
        weights = private_tf.call_with_gradient(lambda x: (x, lambda _: [None]), bags.weights)
        rows, in_rows = self._copies(bags)

        def with_gradient(pooled: tf.Tensor, _: tf.Tensor) -> Any:
            def gradient(upstream: Gradient) -> list[Gradient]:
                dense, arguments = densify(upstream, pooled), in_rows.arguments(self.wide)
                return [upstream, ops.embedding_bag_weights_grad(rows, upstream=dense, **arguments)]

            return pooled, gradient

        pooled = self._pool_checked(replace(bags, weights=weights))
        return private_tf.call_with_gradient(with_gradient, pooled, bags.weights)


def _pool_shard(shard: Shard, bags: Bags) -> tf.Tensor:
    dtype = _stored_dtype(shard)
    if dtype.is_integer:
        warn.once(Table, "A table of integers is looked up by TensorFlow's own ops.")
    if dtype.is_integer or not devices.can_run(_device_of(shard)):
        return embedding_by_stock.pool(functools.partial(_gather, shard), _rows(shard), bags, dtype)
    arguments = bags.arguments(compute_dtype(dtype))
    if not isinstance(shard, tf.Variable):
        return ops.embedding_bag(shard, **arguments)
    handle = private_tf.watched_handle(distribute.local_values(shard)[0])
    if private_tf.in_xla() and bags.weights is not None:  # There a read copies nothing.
        return ops.embedding_bag(
            tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype), **arguments
        )
    with devices.on(_own_device(shard)):
        return ops.resource_embedding_bag(handle, T=dtype, **arguments)


def _spread(per_bag: tf.Tensor, bags: Bags) -> tf.Tensor:
    """That is the gradient by the weights in a table of one 1. Stock's way leads over the CPU."""
    if devices.falls_back(None):
        return tf.gather(per_bag, bags.bag_of_each())
    arguments = Bags(tf.zeros_like(bags.ids), bags.splits).arguments(per_bag.dtype)
    return ops.embedding_bag_weights_grad(
        tf.ones([1], per_bag.dtype), upstream=per_bag, **arguments
    )


def _own_device(shard: Shard) -> str:
    """Empty for a tensor, and for a mirrored variable, where each replica takes its own."""
    is_mirrored = isinstance(shard, tf.distribute.DistributedValues)
    return shard.device if isinstance(shard, tf.Variable) and not is_mirrored else ""


def _gather(shard: Shard, ids: tf.Tensor) -> tf.Tensor:
    if not private_tf.is_recording():
        return tf.gather(shard, ids)
    ids, positions = tf.unique(ids)  # So that the gradient has each id once.
    return tf.gather(tf.gather(shard, ids), positions)


def _stored_dtype(shard: Shard) -> tf.DType:
    """Under a mixed policy, a variable of either Keras has the dtype that it is read as."""
    return getattr(shard, "true_dtype", shard.dtype).base_dtype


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


def shards_of(params: Any) -> list[Shard]:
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
        return [shard for each in params for shard in shards_of(each)]
    is_resource = isinstance(params, tf.Variable) and not private_tf.is_ref(params)
    return [params if is_resource else tf.convert_to_tensor(params)]
