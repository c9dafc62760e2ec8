"""The lookup ops in TensorFlow's own ops, for exports and for tables that ours cannot take."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.embedding.bags import Bags
from tf_ops.python.nn.rows import beside, zero_unless
from tf_ops.python.runtime.dtypes import compute_dtype

_BLOCK = 1024  # Terms of one partial sum. In one run, a long float32 sum would drift.


class Members:
    """The ids that are not padding, as vectors.

    Attributes:
        places: Where each stands among all ids.
        rows: The row that it names.
        inside: Whether the table has that row.
        owners: The number of its bag.
        scales: One over its bag's divisor.
        weights: Its weight, times its scale.
        shape: That of the bags.
    """

    def __init__(self, bags: Bags, table_rows: int | tf.Tensor, wide: tf.DType) -> None:
        self.places = tf.range(tf.size(bags.ids))
        if bags.splits is None:
            self.shape = tf.shape(bags.ids)[:-1]
            owners = self.places // tf.maximum(tf.shape(bags.ids)[-1], 1)
        else:
            self.shape, owners = tf.shape(bags.splits) - 1, tf.cast(bags.bag_of_each(), tf.int32)
        weights = tf.ones_like(bags.ids, wide) if bags.weights is None else bags.weights
        parts = [self.places, bags.ids, bags.inside(table_rows), owners, weights]
        parts = [tf.reshape(part, [-1]) for part in parts]
        if bags.padding_id is not None:
            parts = [tf.boolean_mask(part, tf.reshape(bags.counts(), [-1])) for part in parts]
        self.places, ids, self.inside, self.owners, weights = parts
        self.rows = ids
        if bags.from_end:
            self.rows = tf.where(self.inside & (ids < 0), ids + tf.cast(table_rows, ids.dtype), ids)
        self.count = tf.reduce_prod(self.shape)
        self.scales = tf.ones_like(weights)
        if bags.combiner != "sum":
            sizes = tf.math.unsorted_segment_sum(
                tf.cast(self.inside, tf.int32), self.owners, self.count
            )
            sizes = tf.cast(tf.maximum(sizes, 1), wide)
            divisors = sizes if bags.combiner == "mean" else tf.sqrt(sizes)
            self.scales = tf.gather(1 / divisors, self.owners)
        self.weights = weights * self.scales

    def of_own_bag(self, per_bag: tf.Tensor) -> tf.Tensor:
        """For each, its bag's row of a tensor in the shape of the result."""
        row = tf.shape(per_bag)[tf.size(self.shape) :]
        flat = tf.reshape(per_bag, tf.concat([[self.count], row], 0))
        return tf.cast(tf.gather(flat, self.owners), self.weights.dtype)


def pool(
    gather: Callable[[tf.Tensor], tf.Tensor], rows: int | tf.Tensor, bags: Bags, dtype: tf.DType
) -> tf.Tensor:
    """`gather` looks ids up in a table of so many rows."""
    members = Members(bags, rows, compute_dtype(dtype))
    # For an id outside the table, `gather` raises on the CPU, and under XLA takes another row.
    found = zero_unless(members.inside, tf.cast(gather(members.rows), members.weights.dtype))
    terms = found * beside(members.weights, found)
    sums = _sums(terms, members.owners, members.count, tf.size(bags.ids))
    pooled = tf.reshape(sums, tf.concat([members.shape, tf.shape(sums)[1:]], 0))
    known = bags.ids.shape[:-1] if bags.splits is None else tf.TensorShape([None])
    pooled.set_shape(known.concatenate(found.shape[1:]))
    return tf.cast(pooled, dtype)


def _sums(terms: tf.Tensor, owners: tf.Tensor, count: tf.Tensor, most: tf.Tensor) -> tf.Tensor:
    """The owners must not fall. XLA needs `most`, a bound on their number."""
    blocks, block_count = owners + tf.range(tf.size(owners)) // _BLOCK, count + most // _BLOCK
    partial = tf.math.unsorted_segment_sum(terms, blocks, block_count)
    owners = tf.maximum(tf.math.unsorted_segment_max(owners, blocks, block_count), 0)
    return tf.math.unsorted_segment_sum(partial, owners, count)


def _bags(
    ids: tf.Tensor,
    splits: tf.Tensor,
    weights: tf.Tensor,
    *,
    ragged: bool,
    weighted: bool,
    combiner: bytes,
    padding_id: Sequence[int],
    from_end: bool,
    **_: tf.DType,
) -> Bags:
    return Bags(
        ids,
        splits if ragged else None,
        weights if weighted else None,
        combiner.decode(),
        padding_id[0] if padding_id else None,
        from_end,
    )


def _reader(table: tf.Tensor, dtype: tf.DType) -> tuple[Callable[..., tf.Tensor], tf.Tensor]:
    """A function that looks ids up in a tensor or behind a handle, and the number of rows."""
    if table.dtype != tf.resource:
        return lambda ids: tf.gather(table, ids), tf.shape(table, tf.int64)[0]

    def gather(ids: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.ResourceGather(resource=table, indices=ids, dtype=dtype)

    return gather, private_tf.shape_behind(table)[0]


def embedding_bag(table: tf.Tensor, **arguments: Any) -> tf.Tensor:
    return pool(*_reader(table, arguments["T"]), _bags(**arguments), arguments["T"])


def embedding_bag_grad(
    upstream: tf.Tensor, rows: tf.Tensor, **arguments: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    members = Members(_bags(**arguments), rows, arguments["Tweights"])
    terms = members.of_own_bag(upstream)
    terms = tf.boolean_mask(terms * beside(members.weights, terms), members.inside)
    rows = tf.cast(tf.boolean_mask(members.rows, members.inside), tf.int64)
    order = tf.argsort(rows, stable=True)
    distinct, owners = tf.unique(tf.gather(rows, order))
    sums = _sums(tf.gather(terms, order), owners, tf.size(distinct), tf.size(rows))
    return tf.cast(sums, upstream.dtype), distinct


def embedding_bag_weights_grad(
    table: tf.Tensor, upstream: tf.Tensor, **arguments: Any
) -> tf.Tensor:
    bags, (gather, rows) = _bags(**arguments), _reader(table, arguments["T"])
    members = Members(bags, rows, arguments["Tweights"])
    products = members.of_own_bag(upstream) * tf.cast(gather(members.rows), members.scales.dtype)
    dots = tf.reduce_sum(zero_unless(members.inside, products), tf.range(1, tf.rank(products)))
    flat = tf.math.unsorted_segment_sum(dots * members.scales, members.places, tf.size(bags.ids))
    return tf.reshape(flat, tf.shape(bags.ids))


def sparse_to_bags(
    indices: tf.Tensor, values: tf.Tensor, dense_shape: tf.Tensor, by_first_axis: bool, **_: object
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """An entry outside the shape comes after the last bag, where XLA's lookup skips it."""
    if by_first_axis:
        indices, sizes = indices[:, :1], tf.maximum(tf.reduce_max(indices[:, :1], 0) + 1, 0)
    else:
        indices, sizes = indices[:, :-1], dense_shape[:-1]
    # LiteRT lacks `cumprod`, and below `searchsorted` and `invert_permutation`.
    axes = tf.range(tf.size(sizes))
    strides = tf.reduce_prod(tf.where(axes[:, None] < axes, sizes, tf.ones_like(sizes)), 1)
    count, size = tf.reduce_prod(sizes), tf.size(values)
    inside = tf.reduce_all((indices >= 0) & (indices < sizes), 1)
    owners = tf.cast(tf.where(inside, tf.reduce_sum(indices * strides, 1), count) + 1, tf.int32)
    if private_tf.in_xla():
        order = tf.argsort(owners, stable=True)
    else:  # It sorts none of them if they are in order.
        unsorted = size * tf.cast(tf.reduce_any(owners[1:] < owners[:-1]), tf.int32)
        order = tf.concat([tf.argsort(owners[:unsorted], stable=True), tf.range(unsorted, size)], 0)
    sizes = tf.math.unsorted_segment_sum(tf.ones_like(owners), owners, tf.cast(count + 2, tf.int32))
    places = tf.math.unsorted_segment_sum(tf.range(size), order, size)
    splits = tf.cumsum(sizes[:-1])
    return tf.gather(values, order), tf.cast(splits, tf.int64), tf.cast(places, tf.int64)
