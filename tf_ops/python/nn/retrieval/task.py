"""What `Retrieval` computes: the in-batch loss, and its metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tf_ops.python.compat.overrides import package_of
from tf_ops.python.nn import raw_ids
from tf_ops.python.nn.chunks import Size, sizes_of
from tf_ops.python.nn.cross_entropy.functions import softmax_cross_entropy_with_logits
from tf_ops.python.nn.retrieval import arguments
from tf_ops.python.nn.retrieval.in_batch import Batch, divided, in_batch_softmax_loss, nan_for_bad
from tf_ops.python.runtime import warn
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.types import AnyTensor, Scalar, TensorLike


@dataclass(frozen=True)
class Task:
    """The layer's arguments. `owner` is the layer."""

    owner: Any
    loss: Any
    metrics: Sequence[Any]
    batch_metrics: Sequence[Any]
    loss_metrics: Sequence[Any]
    temperature: Scalar | None
    num_hard_negatives: int | None
    remove_accidental_hits: bool
    across_replicas: bool = False

    def what_needs_the_scores(
        self, rank: int | None = 2, compute_batch_metrics: bool = True, score_mask: object = None
    ) -> str | None:
        needs = {
            "a `loss` of its own": not _is_the_usual(self.loss),
            "`num_hard_negatives`": self.num_hard_negatives is not None,
            "`batch_metrics`": self.batch_metrics and compute_batch_metrics,
            "`score_mask`": score_mask is not None,
            "several vectors for a query": rank == 3,
        }
        return next((name for name, applies in needs.items() if applies), None)

    def __call__(
        self,
        query_embeddings: TensorLike,
        candidate_embeddings: TensorLike,
        sample_weight: TensorLike | None = None,
        candidate_sampling_probability: TensorLike | None = None,
        candidate_ids: TensorLike | None = None,
        compute_metrics: bool = True,
        compute_batch_metrics: bool = True,
        score_mask: TensorLike | None = None,
        exclude: AnyTensor | None = None,
    ) -> tf.Tensor:
        if self.remove_accidental_hits and candidate_ids is None:
            raise ValueError("With `remove_accidental_hits`, the call needs `candidate_ids`.")
        queries, candidates = map(tf.convert_to_tensor, (query_embeddings, candidate_embeddings))
        ids = candidate_ids if self.remove_accidental_hits else None
        probability, temperature = candidate_sampling_probability, self.temperature
        if probability is not None and candidates.shape.rank == 2:  # To name it as the call does.
            probability = arguments.floats(probability, compute_dtype(queries.dtype))
            name, size = "candidate_sampling_probability", sizes_of(candidates)[0]
            probability = arguments.vector(name, probability, size, "candidates")
        given = ids, probability, 1 if temperature is None else temperature
        need = self.what_needs_the_scores(queries.shape.rank, compute_batch_metrics, score_mask)
        if need is None:
            loss = in_batch_softmax_loss(
                queries,
                candidates,
                *given,
                sample_weight,
                "sum",
                across_replicas=self.across_replicas,
            )
        else:
            warn.once(self.owner, f"For {need}, {self.owner.name} forms all scores, which is slow.")
            scores, labels = self._scores(queries, candidates, *given, score_mask)
            loss = nan_for_bad(given[-1], self._loss_of(labels, scores, sample_weight))
            for metric in self.batch_metrics if compute_batch_metrics else ():
                metric.update_state(labels, scores, sample_weight=sample_weight)
        for metric in self.loss_metrics:
            metric.update_state(loss)
        if compute_metrics and self.metrics and queries.shape.rank != 3:
            count = tf.shape(queries)[0]
            ids = None if candidate_ids is None else _true_ids(candidate_ids, count, candidates)
            others = {"sample_weight": sample_weight} | (
                {} if exclude is None else {"exclude": exclude}
            )
            for metric in self.metrics:
                metric.update_state(queries, candidates[:count], true_candidate_ids=ids, **others)
        return loss

    def _scores(
        self,
        queries: tf.Tensor,
        candidates: tf.Tensor,
        ids: TensorLike | None,
        probability: TensorLike | None,
        temperature: Scalar,
        mask: TensorLike | None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Those that compete, and one-hot labels. A query of several vectors takes its best."""
        has_several = queries.shape.rank == 3
        batch = Batch.of(
            queries[:, 0] if has_several else queries, candidates, ids, probability, temperature
        )
        batch = batch.of_all_replicas() if self.across_replicas else batch
        dtype, count = batch.queries.dtype, sizes_of(batch.queries)[0]
        queries = divided(arguments.floats(queries, dtype), temperature)
        scores = tf.matmul(queries, batch.candidates, transpose_b=True)
        scores = tf.reduce_max(scores, 1) if has_several else scores
        scores += 0 if batch.bias is None else batch.bias
        labels = tf.eye(count, sizes_of(batch.candidates)[0], dtype=dtype)
        far = tf.float32.max / 100  # Finite, so that a label of 0 hides it in any loss.
        if batch.ids is not None:
            is_hit = tf.equal(batch.ids[:count, None], batch.ids) & tf.equal(labels, 0)
            scores = tf.where(is_hit, tf.cast(-far, dtype), scores)
        if mask is not None:
            scores = tf.where(mask, scores, tf.cast(-far, dtype))
        if self.num_hard_negatives is None:
            return scores, labels
        kept = tf.minimum(self.num_hard_negatives + 1, tf.shape(scores)[1])
        places = tf.math.top_k(tf.where(labels > 0, tf.cast(far, dtype), scores), kept).indices
        places = tf.stack([tf.broadcast_to(tf.range(count)[:, None], tf.shape(places)), places], -1)
        return tf.gather_nd(scores, places), tf.gather_nd(labels, places)

    def _loss_of(
        self, labels: tf.Tensor, scores: tf.Tensor, weights: TensorLike | None
    ) -> tf.Tensor:
        if self.loss is not None:
            return self.loss(labels, scores, sample_weight=weights)
        losses = softmax_cross_entropy_with_logits(labels, scores)
        if weights is not None:
            losses *= arguments.weights(weights, sizes_of(scores)[0], losses.dtype)
        return tf.reduce_sum(losses)


def _true_ids(ids: TensorLike, count: tf.Tensor, candidates: tf.Tensor) -> tf.Tensor:
    """For the metrics alone, the ids of further candidates may be missing."""
    ids = raw_ids.as_tensor(ids)
    sizes = tf.size(ids), tf.shape(candidates)[0], count
    problem = "`candidate_ids` has {} values, but there are {} candidates for {} queries."

    def fits(given: Size, of_all: Size, of_true: Size) -> object:
        return arguments.are_equal(given, of_all) | arguments.are_equal(given, of_true)

    return arguments.checked(ids, fits, problem, *sizes)[:count]


def _is_the_usual(loss: Any) -> bool:
    """The summed cross-entropy of logits, of either Keras."""
    if loss is None:
        return True
    is_known = package_of(type(loss)) in ("keras", "tf_keras", "tf_ops")
    if not (is_known and type(loss).__name__ == "CategoricalCrossentropy"):
        return False
    config = loss.get_config()
    usual = {"from_logits": True, "reduction": "sum", "label_smoothing": 0, "axis": -1}
    return all(config[name] == value for name, value in usual.items())
