"""The softmax loss of two towers, in which each query's negatives are the other candidates."""

import math
from typing import NamedTuple

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.chunks import sizes_of
from tf_ops.python.nn.cross_entropy.products import Negatives
from tf_ops.python.nn.retrieval import arguments
from tf_ops.python.runtime import distribute
from tf_ops.python.runtime.types import Scalar, TensorLike

_SMALLEST_PROBABILITY = 1e-6  # As in TensorFlow Recommenders.


@private_tf.add_dispatch_support
def in_batch_softmax_loss(
    queries: TensorLike,
    candidates: TensorLike,
    candidate_ids: TensorLike | None = None,
    sampling_probability: TensorLike | None = None,
    temperature: Scalar = 1,
    sample_weight: TensorLike | None = None,
    reduction: str | None = None,
    *,
    across_replicas: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """The loss of TensorFlow Recommenders' `Retrieval`, without ever holding all the scores.

    scores[i, j] = dot(queries[i], candidates[j]) / temperature - log(sampling_probability[j])
    loss[i] = logsumexp(scores[i]) - scores[i, i]

    Give a `reduction` to train. The gradients that a `tf.GradientTape` in the same function watches
    for are then formed with the loss, which saves one matrix product of four. They have no
    derivative of their own.

    Args:
        queries: A matrix with a row for each query.
        candidates: Row i belongs to query i. Any further rows are negatives for all queries.
        candidate_ids: An integer or a string for each candidate. A query then leaves out the other
            candidates that have the id of its own.
        sampling_probability: For each candidate, how likely it was to get into the batch. It is
            clipped to between 1e-6 and 1.
        temperature: A positive number, or a variable that trains.
        sample_weight: A number, or one for each query.
        reduction: None for each query's weighted loss, "sum" for their sum, or "mean" for that sum
            over the sum of the weights.
        across_replicas: Whether the candidates of all replicas are negatives, under a strategy.
            The loss is still that of this replica's queries.
        name: A name for the ops.

    Returns:
        The loss, in at least float32.
    """
    if reduction not in (None, "sum", "mean"):
        raise ValueError(f'`reduction` must be None, "sum" or "mean", but is {reduction!r}.')
    with tf.name_scope(name or "in_batch_softmax_loss"):
        batch = Batch.of(queries, candidates, candidate_ids, sampling_probability, temperature)
        negatives, weights = batch.negatives(across_replicas), batch.weights(sample_weight)
        if reduction is None:
            loss, _ = negatives.losses()
            loss = loss if sample_weight is None else loss * weights
        else:
            if reduction == "mean":
                weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights))
            loss, scores = negatives.total(weights)
            if sample_weight is not None:
                loss += _zero_with_slopes(scores["loss"], weights)
        return nan_for_bad(temperature, loss)


class Batch(NamedTuple):
    """The checked arguments. The queries are divided by the temperature, and the ids integers."""

    queries: tf.Tensor
    candidates: tf.Tensor
    ids: tf.Tensor | None
    bias: tf.Tensor | None

    @classmethod
    def of(
        cls,
        queries: TensorLike,
        candidates: TensorLike,
        ids: TensorLike | None,
        probability: TensorLike | None,
        temperature: Scalar,
    ) -> "Batch":
        queries = arguments.matrix("queries", queries)
        dtype, (count, width) = queries.dtype, sizes_of(queries)
        candidates = arguments.matrix("candidates", candidates, dtype)
        candidates = arguments.of_one_width("candidates", candidates, "queries", width)
        size = sizes_of(candidates)[0]
        problem = "`candidates` has {} rows, but must have one for each of the {} queries."
        candidates = arguments.checked(candidates, lambda a, b: a >= b, problem, size, count)
        if ids is not None:
            ids = arguments.keys("candidate_ids", ids)
            ids = arguments.vector("candidate_ids", ids, size, "candidates")
        bias = None
        if probability is not None:
            probability = arguments.floats(probability, dtype)
            probability = arguments.vector("sampling_probability", probability, size, "candidates")
            bias = -tf.math.log(tf.clip_by_value(probability, _SMALLEST_PROBABILITY, 1))
        return cls(divided(queries, temperature), candidates, ids, bias)

    def weights(self, given: TensorLike | None) -> tf.Tensor:
        count = sizes_of(self.queries)[0]
        return arguments.weights(1 if given is None else given, count, self.queries.dtype)

    def of_all_replicas(self) -> "Batch":
        """This replica's candidates still come first."""
        parts = (None if x is None else distribute.joined_from_own(x) for x in self[1:])
        return Batch(self.queries, *parts)

    def negatives(self, across_replicas: bool) -> Negatives:
        count = sizes_of(self.queries)[0]
        inputs = {"queries": self.queries, "positives": self.candidates[:count]}
        if self.bias is not None:
            inputs["positive_bias"] = self.bias[:count]
        every = self.of_all_replicas() if across_replicas else self
        inputs |= {"candidates": every.candidates} | (
            {} if self.bias is None else {"bias": every.bias}
        )
        own = tf.range(count, dtype=tf.int64) if self.ids is None else self.ids[:count]
        keys = {"query_keys": own[:, None]} | (
            {} if self.ids is None else {"candidate_keys": every.ids}
        )
        return Negatives("in_batch_softmax_loss", inputs, keys)


def divided(queries: tf.Tensor, temperature: Scalar) -> tf.Tensor:
    if isinstance(temperature, int | float) and temperature == 1:
        return queries
    temperature = arguments.floats(temperature, queries.dtype)
    if temperature.shape.num_elements() not in (1, None):
        raise ValueError(f"`temperature` must be one number, but has shape {temperature.shape}.")
    value = tf.reshape(temperature, [])
    problem = "`temperature` must be positive and finite, but is {}."
    value = arguments.checked(value, _is_usable, problem, value)
    return queries / (tf.where(_is_usable(value), value, 1) if private_tf.in_xla() else value)


def nan_for_bad(temperature: Scalar, loss: tf.Tensor) -> tf.Tensor:
    """XLA cannot raise. There a bad temperature gives a loss of NaN, and no gradient."""
    if not private_tf.in_xla():
        return loss
    value = tf.reshape(arguments.floats(temperature, loss.dtype), [])
    return tf.where(_is_usable(value), loss, math.nan)


def _is_usable(temperature: tf.Tensor) -> tf.Tensor:
    return (temperature > 0) & (temperature < math.inf)


def _zero_with_slopes(slopes: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Its gradient by x is those."""
    zero = tf.zeros([], x.dtype)
    return private_tf.call_with_gradient(lambda _: (zero, lambda upstream: [upstream * slopes]), x)
