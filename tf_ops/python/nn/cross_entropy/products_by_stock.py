"""The op ProductCrossEntropy in TensorFlow's own ops. These form the logits."""

import math
from collections.abc import Collection

import tensorflow as tf

OUTPUTS = ("loss", "ranks", "positive", "queries", "candidates", "bias")  # As `wanted` names them.


def with_implied(wanted: Collection[str | bytes]) -> list[str]:
    """The outputs that the op gives for those."""
    names = set(map(tf.compat.as_str, wanted))
    names |= {"loss", "positive"} if names - {"loss", "ranks"} else set()
    return [name for name in OUTPUTS if name in names]


def is_on(x: tf.Tensor) -> bool:
    return x.shape.rank != 1 or x.shape[0] != 0


def product_cross_entropy(
    queries: tf.Tensor,
    candidates: tf.Tensor,
    bias: tf.Tensor,
    positives: tf.Tensor,
    positive_bias: tf.Tensor,
    slack: tf.Tensor,
    query_keys: tf.Tensor,
    candidate_keys: tf.Tensor,
    upstream: tf.Tensor,
    wanted: Collection[str | bytes],
    **_: object,
) -> list[tf.Tensor]:
    wanted, dtype = with_implied(wanted), queries.dtype
    logits = tf.matmul(queries, candidates, transpose_b=True)
    logits += bias if is_on(bias) else 0
    own = tf.reduce_sum(queries * (positives if is_on(positives) else 0), 1)
    own += positive_bias if is_on(positive_bias) else 0
    positions = tf.range(tf.shape(candidates, tf.int64)[0])
    keys = candidate_keys if is_on(candidate_keys) else positions
    is_kept = _are_kept(query_keys, keys) if is_on(query_keys) else tf.ones_like(logits, tf.bool)
    found = {}
    if "ranks" in wanted:
        first = query_keys[:, :1] if is_on(query_keys) else None
        is_earlier = False if first is None or is_on(candidate_keys) else positions < first
        level = own if first is None else _as_among(logits, tf.equal(first, keys), own)
        found["ranks"] = _ranks(logits, level, slack if is_on(slack) else 0, is_kept, is_earlier)
    if "loss" in wanted:
        logits = tf.where(is_kept, logits, tf.constant(-math.inf, dtype))
        largest = tf.stop_gradient(tf.maximum(tf.maximum(tf.reduce_max(logits, 1), own), dtype.min))
        exps = tf.exp(logits - largest[:, None])
        negatives = tf.reduce_sum(exps, 1)
        found["loss"] = tf.math.log1p(negatives + tf.math.expm1(own - largest)) + (largest - own)
    if "positive" in wanted:
        shares = upstream / (negatives + tf.exp(own - largest))
        grads, found["positive"] = exps * shares[:, None], -shares * negatives
        of_positives = found["positive"][:, None] * positives if is_on(positives) else 0
        found["queries"] = tf.matmul(grads, candidates) + of_positives
        found["candidates"] = tf.matmul(grads, queries, transpose_a=True)
        found["bias"] = tf.reduce_sum(grads, 0)
    empty = {name: tf.zeros([0], tf.int64 if name == "ranks" else dtype) for name in OUTPUTS}
    return [found[name] if name in wanted else empty[name] for name in OUTPUTS]


def _are_kept(query_keys: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    if query_keys.shape[1] == 1:
        return tf.not_equal(query_keys, keys)
    ordered = tf.sort(query_keys, 1)
    each = tf.broadcast_to(keys, [tf.shape(ordered)[0], tf.size(keys)])
    return tf.equal(*(tf.searchsorted(ordered, each, side) for side in ("left", "right")))


def _as_among(logits: tf.Tensor, is_own: tf.Tensor, own: tf.Tensor) -> tf.Tensor:
    """The positive's logit as the matrix product has rounded it, so that equal vectors tie."""
    distances = tf.where(is_own, tf.abs(logits - own[:, None]), logits.dtype.max)
    is_nearest = is_own & (distances <= tf.reduce_min(distances, 1, True))
    nearest = tf.reduce_max(tf.where(is_nearest, logits, logits.dtype.min), 1)
    return tf.where(tf.reduce_any(is_nearest, 1), nearest, own)


def _ranks(
    logits: tf.Tensor, own: tf.Tensor, slack: tf.Tensor, is_kept: tf.Tensor, is_earlier: tf.Tensor
) -> tf.Tensor:
    def ranked(x: tf.Tensor) -> tf.Tensor:
        return tf.where(x > x.dtype.min, x, x.dtype.min)

    counts = is_kept & (ranked(logits) >= ranked(own - slack)[:, None])
    is_above = counts & ((logits > ranked(own + slack)[:, None]) | is_earlier)
    totals = [tf.reduce_sum(tf.cast(each, tf.int32), 1) for each in (counts, is_above)]
    return tf.cast(tf.stack(totals, 1), tf.int64)
