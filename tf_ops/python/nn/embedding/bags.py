"""Dense, ragged and sparse ids in the one form that the lookup ops take."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.runtime.dtypes import as_ids
from tf_ops.python.runtime.types import AnyTensor, Config, Write

COMBINERS = ("mean", "sqrtn", "sum")
NO_ID = -1


@dataclass(frozen=True)
class Bags:
    """The arguments of the op EmbeddingBag, which documents them.

    Attributes:
        combiner: With weights too it counts ids. `weighed_for` makes it divide by the weights.
        void: Flags for the bags whose divisor is zero. They give zeros, whatever their rows hold.
    """

    ids: tf.Tensor
    splits: tf.Tensor | None = None
    weights: tf.Tensor | None = None
    combiner: str = "sum"
    padding_id: int | None = None
    from_end: bool = False
    void: tf.Tensor | None = None

    def arguments(self, wide: tf.DType) -> Config:
        return {
            "ids": self.ids,
            "splits": tf.constant([], tf.int64) if self.splits is None else self.splits,
            "weights": tf.constant([], wide) if self.weights is None else self.weights,
            "ragged": self.splits is not None,
            "weighted": self.weights is not None,
            "combiner": self.combiner,
            "padding_id": [] if self.padding_id is None else [self.padding_id],
            "from_end": self.from_end,
        }

    def counts(self) -> tf.Tensor:
        """For each id, whether it is not padding."""
        if self.padding_id is None:
            return tf.ones_like(self.ids, tf.bool)
        return tf.not_equal(tf.cast(self.ids, tf.int64), self.padding_id)

    def inside(self, rows: int | tf.Tensor) -> tf.Tensor:
        """For each id, whether it is not padding and names one of so many rows."""
        ids, rows = tf.cast(self.ids, tf.int64), tf.cast(rows, tf.int64)
        return self.counts() & (ids >= (-rows if self.from_end else 0)) & (ids < rows)

    def keeping(self, mask: tf.Tensor, ids: tf.Tensor | None = None) -> "Bags":
        """With other ids, if given, and with padding where the mask is false."""
        ids = self.ids if ids is None else ids
        ids = tf.where(mask, ids, tf.cast(NO_ID, ids.dtype))
        return replace(self, ids=ids, padding_id=NO_ID, from_end=False)

    def bag_of_each(self) -> tf.Tensor:
        """For ragged ids."""
        assert self.splits is not None
        size, starts = tf.size(self.ids, self.splits.dtype), self.splits[1:-1]
        starts = tf.clip_by_value(starts, 0, size)  # It is the op that names a fault in them.
        starts, size = tf.cast(starts, tf.int32), tf.cast(size, tf.int32)  # For LiteRT.
        return tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(starts), starts, size + 1))[:-1]

    def weighed_for(
        self,
        wide: tf.DType,
        rows: int | tf.Tensor,
        pool: Callable[[tf.Tensor, "Bags"], tf.Tensor],
        spread: Callable[[tf.Tensor, "Bags"], tf.Tensor],
    ) -> "Bags":
        """Bags to sum, with each weight divided by its bag's sum of weights, or its norm.

        An id outside the table is no part of the divisor, as in the kernels that skip it.
        `pool` sums bags in a table. It forms the divisors too, as it keeps long sums accurate.
        `spread` gives each id of ragged bags its bag's value.
        """
        if self.combiner == "sum":
            return self
        weights = tf.ones_like(self.ids, wide) if self.weights is None else self.weights
        weights = tf.where(self.inside(rows), weights, tf.zeros_like(weights))
        terms = weights if self.combiner == "mean" else tf.square(weights)
        totals = pool(tf.ones([1], wide), Bags(tf.zeros_like(self.ids), self.splits, terms))
        void = tf.equal(totals, 0)
        if self.combiner == "sqrtn":  # The root of zero would have an infinite gradient.
            totals = tf.where(void, totals, tf.sqrt(tf.where(void, tf.ones_like(totals), totals)))
        each = totals[..., None] if self.splits is None else spread(totals, self)
        weights = tf.math.divide_no_nan(weights, each)
        return replace(self, weights=weights, combiner="sum", void=void)


def check_combiner(combiner: str) -> None:
    if combiner not in COMBINERS:
        raise ValueError(f"`combiner` must be one of {COMBINERS}, but is {combiner!r}.")


def integers(ids: AnyTensor) -> tf.Tensor:
    ids = as_ids(ids)
    if not ids.dtype.is_integer:
        raise TypeError(f"Ids must be integers, but have dtype {ids.dtype.name}.")
    return ids if ids.dtype == tf.int32 else tf.cast(ids, tf.int64)


def from_splits(
    ids: tf.RaggedTensor, splits: tf.Tensor, weights: AnyTensor | None, **options: Any
) -> Bags:
    """For ragged ids of two axes, which their shape need not show while tracing."""
    values = integers(ids.values)
    if values.shape.rank is None:
        values = tf.ensure_shape(values, [None], "ragged_ids_of_unknown_rank_must_have_two_axes")
    return Bags(values, splits, weights, **options)


def refuse(faults: tf.Tensor, values: tf.Tensor, problem: str) -> tf.Tensor:
    """Returns what to wait for. It raises with the first fault's position and value."""

    def fail() -> tf.Tensor:
        first = tf.argmax(tf.cast(tf.reshape(faults, [-1]), tf.int32))
        shape = tf.shape(faults, tf.int64)
        position = first // tf.math.cumprod(shape, exclusive=True, reverse=True) % shape
        data = [problem, "At", position, "is", tf.gather(tf.reshape(values, [-1]), first)]
        # Not a plain False: `tf.vectorized_map` runs this branch even for no iteration.
        check = tf.raw_ops.Assert(condition=~tf.reduce_any(faults), data=data, summarize=9)
        with tf.control_dependencies([check]):
            return tf.constant(False)

    if private_tf.in_xla():  # It cannot raise.
        return tf.constant(True)
    return tf.cond(tf.reduce_any(faults), fail, lambda: tf.constant(True))


def weights_like(ids: AnyTensor, weights: AnyTensor | None, wide: tf.DType) -> tf.Tensor | None:
    """The values of weights that have the form of the ids."""
    if weights is None:
        return None
    kind = _kind_of(ids)
    if kind is not _kind_of(weights):
        raise TypeError(
            f"The weights are a {type(weights).__name__}, but the ids a {type(ids).__name__}."
        )
    checks = []
    if kind is tf.RaggedTensor:
        checks = [_same("row splits", weights.row_splits, ids.row_splits)]
    elif kind is tf.SparseTensor:
        checks = [_same("indices", weights.indices, ids.indices)]
    with tf.control_dependencies([check for check in checks if check is not None]):
        values = weights.values if kind else tf.convert_to_tensor(weights, dtype_hint=wide)
        return tf.cast(tf.identity(values) if kind else values, wide)


def _kind_of(value: object) -> type | None:
    return next((k for k in (tf.RaggedTensor, tf.SparseTensor) if isinstance(value, k)), None)


def _same(name: str, theirs: tf.Tensor, ours: tf.Tensor) -> Write:
    if theirs is ours:
        return None
    problem = f"The weights do not fit the ids: their {name} differ."
    with tf.device("/CPU:0"):  # A dataset delivers them there, and a GPU would have to be awaited.
        theirs = tf.cast(in_shape(theirs, ours, problem), ours.dtype)
        return refuse(tf.not_equal(theirs, ours), theirs, problem)


def in_shape(value: tf.Tensor, like: tf.Tensor, problem: str) -> tf.Tensor:
    """The value, once it is known to have that shape. Arithmetic would broadcast another."""
    if value.shape.is_fully_defined() and value.shape == like.shape:
        return value
    shapes = compared = [tf.shape(value), tf.shape(like)]
    if value.shape.rank is None or value.shape.rank != like.shape.rank:
        # Each ends in its rank, so equal tails mean equal shapes, whatever their lengths.
        with_ranks = [tf.concat([shape, tf.shape(shape)], 0) for shape in shapes]
        compared = [each[-tf.minimum(*map(tf.size, with_ranks)) :] for each in with_ranks]
    fits = tf.reduce_all(tf.equal(*compared))
    with tf.control_dependencies(
        [tf.debugging.Assert(fits, [problem, "Their shapes are", *shapes])]
    ):
        return tf.identity(value)
