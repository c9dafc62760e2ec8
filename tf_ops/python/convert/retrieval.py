"""Runs TensorFlow Recommenders' retrieval task and its metric on our kernel."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras, private_recommenders, private_tf
from tf_ops.python.convert.report import Report
from tf_ops.python.nn import interception
from tf_ops.python.nn.retrieval import catalogue
from tf_ops.python.nn.retrieval.task import Task
from tf_ops.python.runtime.types import TensorLike

RETRIEVAL = "retrieval"  # The name of its wrapping.


class Tasks:
    """It looks for them anew in each trace, since a model may make them in its build."""

    def __init__(self, model: keras.Model) -> None:
        self._model = model

    def _layers(self) -> list[keras.Layer]:
        layers = private_keras.layers_within(self._model)
        return [each for each in layers if not interception.has_replaced_call(each)]

    def repeat_on(self, copy: keras.Model) -> None:
        """Only a Keras 3 model asks, and that has no such task."""

    @contextlib.contextmanager
    def around(self, data: object, training: bool) -> Iterator[None]:
        layers = self._layers()
        tasks = [
            (x, "call", functools.partial(_call, x))
            for x in filter(private_recommenders.is_task, layers)
        ]
        metrics = [
            (each, "update_state", functools.partial(_update, each))
            for each in layers
            if private_recommenders.catalogue_of(each) is not None
        ]
        with interception.replacing(tasks + metrics):
            yield

    def report(self, report: Report) -> None:
        for layer in self._layers():
            need = private_recommenders.is_task(layer) and _task_of(layer).what_needs_the_scores()
            if need:
                report.left(layer.name, f"For {need} it needs all the scores.")
            elif private_recommenders.is_task(layer):
                proviso = "unless a call gives a `score_mask` or several vectors for a query"
                report.changed(layer.name, f"Its loss no longer forms the scores, {proviso}.")
            elif private_recommenders.catalogue_of(layer) is not None:
                note = "It no longer forms the scores. Ties now count against the true candidate."
                report.changed(layer.name, note)


def _task_of(layer: keras.Layer) -> Task:
    return Task(layer, **private_recommenders.arguments_of(layer))


def _call(
    layer: keras.Layer,
    query_embeddings: TensorLike,
    candidate_embeddings: TensorLike,
    sample_weight: TensorLike | None = None,
    candidate_sampling_probability: TensorLike | None = None,
    candidate_ids: TensorLike | None = None,
    compute_metrics: bool = True,
    compute_batch_metrics: bool = True,
    score_mask: TensorLike | None = None,
) -> tf.Tensor:
    task, queries = _task_of(layer), tf.convert_to_tensor(query_embeddings)
    given = (
        queries,
        candidate_embeddings,
        sample_weight,
        candidate_sampling_probability,
        candidate_ids,
    )
    flags = compute_metrics, compute_batch_metrics, score_mask
    is_unusual = (
        _are_floats(candidate_ids) or queries.shape.rank is None or any(map(tf.is_tensor, flags))
    )
    if is_unusual or task.what_needs_the_scores(
        queries.shape.rank, compute_batch_metrics, score_mask
    ):
        return private_tf.call_with_autograph(type(layer).call, layer, *given, *flags)
    return task(*given, *flags)


def _update(
    metric: keras.Layer,
    query_embeddings: TensorLike,
    true_candidate_embeddings: TensorLike,
    true_candidate_ids: TensorLike | None = None,
    sample_weight: TensorLike | None = None,
) -> Any:
    vectors = query_embeddings, true_candidate_embeddings
    if _are_floats(true_candidate_ids):
        return type(metric).update_state(metric, *vectors, true_candidate_ids, sample_weight)
    candidates = private_recommenders.catalogue_of(metric)
    ranks = catalogue.ranks(*vectors, candidates, true_candidate_ids, None)
    for k, mean in private_recommenders.means_of(metric):
        mean.update_state(tf.cast(ranks < k, tf.float32), sample_weight)
    return ranks


def _are_floats(ids: TensorLike | None) -> bool:
    return ids is not None and tf.convert_to_tensor(ids).dtype.is_floating
