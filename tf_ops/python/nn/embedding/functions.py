"""Pooled lookups."""

from dataclasses import replace
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.embedding import by_stock, ops
from tf_ops.python.nn.embedding.bags import (
    NO_ID,
    Bags,
    check_combiner,
    from_splits,
    integers,
    refuse,
    weights_like,
)
from tf_ops.python.nn.embedding.table import Params, Table
from tf_ops.python.runtime.types import AnyTensor, Scalar
from tf_ops.python.runtime.xla import decline_xla_for


@private_tf.add_dispatch_support
def embedding_bag(
    params: Params,
    ids: AnyTensor,
    weights: AnyTensor | None = None,
    combiner: str = "mean",
    padding_id: int | None = None,
) -> AnyTensor:
    """Looks up the ids of each bag, and pools their rows.

    pooled[bag] = sum(weights[i] * params[ids[i]] for i in bag) / divisor

    Nothing holds a row for each id, and the table is never copied. Weights that may need a gradient
    cost a copy of each distinct row; in a graph without a tape, `tf.stop_gradient` rules that out.
    The table's gradient is `IndexedSlices` with each id once.

    Args:
        params: The table: a tensor, a variable, a Keras variable, or shards of consecutive rows.
        ids: A dense, ragged or sparse tensor of integers. Its last axis is pooled. An id out of
            range raises on the CPU, and is skipped on a GPU and under XLA.
        weights: One for each id, in the form of the ids. By default ones.
        combiner: The divisor. "sum" has none, "mean" the sum of the weights, and "sqrtn" the root
            of the sum of their squares. A bag gives zeros if it is empty or its divisor is zero.
        padding_id: An id that does not count. It need not be a row of the table.

    Returns:
        A row for each bag, in the dtype that `tf.gather` would give. It is ragged if an axis before
        the last is.
    """
    check_combiner(combiner)
    with tf.name_scope("embedding_bag"):
        padding_id = None if padding_id is None else int(padding_id)
        return pool_last_axis(Table(params), ids, weights, combiner=combiner, padding_id=padding_id)


def pool_last_axis(
    table: Table, ids: AnyTensor, weights: AnyTensor | None, **options: Any
) -> AnyTensor:
    """`options` are those of `Bags`."""
    decline_xla_for(ids)
    values = weights_like(ids, weights, table.wide)
    if isinstance(ids, tf.SparseTensor):
        return _in_shape_of(ids, table.pool(_from_sparse(ids, values, **options)))
    if not isinstance(ids, tf.RaggedTensor):
        return table.pool(Bags(integers(ids), None, values, **options))
    if ids.ragged_rank == 1 and ids.shape.rank in (2, None):
        return table.pool(from_splits(ids, ids.row_splits, values, **options))
    return ids.with_values(pool_last_axis(table, ids.values, values, **options))


@private_tf.add_dispatch_support
def embedding_lookup_sparse(
    params: Params,
    sp_ids: AnyTensor,
    sp_weights: AnyTensor | None,
    combiner: str | None = None,
    max_norm: Scalar | None = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> tf.Tensor:
    """Like `tf.nn.embedding_lookup_sparse`, on the op of `embedding_bag`.

    As there, a bag is an index of the first axis, and the result ends with the last bag that has an
    id. `allow_fast_lookup` has no effect. `max_norm` makes a copy of each distinct row.
    """
    combiner = "mean" if combiner is None else combiner
    check_combiner(combiner)
    with tf.name_scope(name or "embedding_lookup_sparse"):
        table = Table(params)
        is_ragged = isinstance(_sparse_or_ragged(sp_ids, "sp_ids"), tf.RaggedTensor)
        weights = weights_like(sp_ids, sp_weights, table.wide)
        if is_ragged:
            splits = sp_ids.row_splits
            splits = splits[: tf.reduce_sum(tf.cast(splits < splits[-1], tf.int32)) + 1]
            bags = from_splits(sp_ids, splits, weights, combiner=combiner)
        else:
            bags = _from_sparse(sp_ids, weights, by_first_axis=True, combiner=combiner)
        return table.pool(bags, max_norm)


@private_tf.add_dispatch_support
def safe_embedding_lookup_sparse(
    embedding_weights: Params,
    sparse_ids: AnyTensor,
    sparse_weights: AnyTensor | None = None,
    combiner: str | None = "mean",
    default_id: int | tf.Tensor | None = None,
    max_norm: Scalar | None = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> tf.Tensor:
    """Like `tf.nn.safe_embedding_lookup_sparse`, on the op of `embedding_bag`.

    Negative ids are left out, and so, unless the combiner is "sum", are those whose weight is not
    positive. An empty bag gives the row `default_id`, or zeros.
    """
    combiner = "mean" if combiner is None else combiner
    check_combiner(combiner)
    with tf.name_scope(name or "safe_embedding_lookup_sparse"):
        table = Table(embedding_weights)
        is_ragged = isinstance(_sparse_or_ragged(sparse_ids, "sparse_ids"), tf.RaggedTensor)
        weights = weights_like(sparse_ids, sparse_weights, table.wide)
        if is_ragged:
            bags = from_splits(sparse_ids, sparse_ids.row_splits, weights, combiner=combiner)
        else:
            bags = _from_sparse(sparse_ids, weights, combiner=combiner)
        counts = bags.ids >= 0
        if bags.weights is not None and combiner != "sum":
            counts &= bags.weights > 0
        bags = bags.keeping(counts)
        if default_id is not None:
            bags = _with_default(bags, default_id)
        pooled = table.pool(bags, max_norm)
        return pooled if is_ragged else _in_shape_of(sparse_ids, pooled)


def _with_default(bags: Bags, default_id: int | tf.Tensor) -> Bags:
    """Each bag gains an id, which is padding unless the bag is empty."""
    counts, count = tf.cast(bags.counts(), tf.int64), tf.size(bags.splits) - 1
    is_empty = tf.equal(tf.math.unsorted_segment_sum(counts, bags.bag_of_each(), count), 0)
    extra = tf.where(is_empty, tf.cast(default_id, bags.ids.dtype), tf.cast(NO_ID, bags.ids.dtype))
    problem = "An empty bag needs `default_id`, which is outside the table."
    with tf.control_dependencies([refuse(is_empty & (extra < 0), extra, problem)]):
        extra = tf.identity(extra)

    def joined(values: tf.Tensor, last: tf.Tensor) -> tf.RaggedTensor:
        ragged = tf.RaggedTensor.from_row_splits(values, bags.splits, validate=False)
        return tf.concat([ragged, last[:, None]], 1)

    ids, weights = joined(bags.ids, extra), bags.weights
    if weights is not None:
        weights = joined(weights, tf.ones_like(extra, weights.dtype)).values
    return replace(bags, ids=ids.values, splits=ids.row_splits, weights=weights)


def _sparse_or_ragged(ids: AnyTensor, name: str) -> AnyTensor:
    if not isinstance(ids, tf.SparseTensor | tf.RaggedTensor):
        raise TypeError(f"`{name}` must be sparse or ragged, but is a {type(ids).__name__}.")
    decline_xla_for(ids)
    return ids


def _from_sparse(
    sparse: tf.SparseTensor, weights: tf.Tensor | None, by_first_axis: bool = False, **options: Any
) -> Bags:
    """For entries in any order. `options` are those of `Bags`."""
    # XLA must know the number of bags, and finds that out only for stock's ops.
    convert = by_stock.sparse_to_bags if private_tf.in_xla() else ops.sparse_to_bags
    parts = sparse.indices, integers(sparse.values), sparse.dense_shape
    ids, splits, places = convert(*parts, by_first_axis=by_first_axis)
    if weights is not None:  # A gather would give them a sparse gradient.
        weights = tf.math.unsorted_segment_sum(weights, tf.cast(places, tf.int32), tf.size(ids))
    return Bags(ids, splits, weights, **options)


def _in_shape_of(ids: tf.SparseTensor, pooled: tf.Tensor) -> tf.Tensor:
    known = ids.shape[:-1].concatenate(pooled.shape[1:])
    if ids.shape.rank != 2:
        row = tf.shape(pooled, tf.int64)[1:]
        pooled = tf.reshape(pooled, tf.concat([ids.dense_shape[:-1], row], 0))
    pooled.set_shape(known)
    return pooled
