"""The retrieval task and its metric for Keras 3."""

import keras

from tf_ops.python.nn.retrieval.layer import Retrieving
from tf_ops.python.nn.retrieval.top_k import TopK
from tf_ops.python.runtime.keras_names import register


@register
class Retrieval(Retrieving, keras.layers.Layer):
    """TensorFlow Recommenders' retrieval task on `tf_ops.nn.in_batch_softmax_loss`.

    Call it with the embeddings of queries and of their candidates, and perhaps with
    `sample_weight`, `candidate_sampling_probability`, `candidate_ids`, `compute_metrics`,
    `compute_batch_metrics` and `score_mask`. It returns the sum of the queries' losses. The call's
    `exclude` goes on to the metrics.

    A `loss` of your own, `batch_metrics`, `num_hard_negatives`, a `score_mask` and queries with
    several vectors each need all the scores. It then forms them, and warns once.

    Args:
        loss: Of one-hot labels and the scores. By default the summed cross-entropy.
        metrics: A `FactorizedTopK`, or a list. They rank the whole catalogue, so in training pass
            `compute_metrics=False`.
        batch_metrics: Metrics of one-hot labels and the batch's scores.
        loss_metrics: Metrics of the loss.
        temperature: What the scores are divided by. It may be a `keras.Variable` that trains.
        num_hard_negatives: Only so many of each query's best negatives count.
        remove_accidental_hits: Whether a query leaves out other candidates that have its own's id.
        name: The layer's name.
        across_replicas: Whether the candidates of all replicas are negatives, under a strategy.
        kwargs: Those of any layer.

    Example:
        >>> task = tf_ops.layers.Retrieval(temperature=0.01)
        >>> float(task(tf.eye(3), tf.eye(3)))
        0.0
    """

    _keras = keras

    def compute_output_spec(self, *args: object, **kwargs: object) -> keras.KerasTensor:
        return keras.KerasTensor((), "float32")


@register
class FactorizedTopK(TopK, keras.metrics.Metric):
    """Ranks each query's true candidate among all candidates, without forming their scores.

    Its result has `recall_at_k` and `ndcg_at_k` for each k, and `mrr`. A candidate that ties with
    the true one counts against it, and a NaN ranks last.

    Args:
        candidates: Their embeddings; a pair of their ids and those; a `tf.data.Dataset` with
            batches of either; or a function that returns any of these. They are read anew in each
            update. Without ids, each candidate's id is its position.
        ks: How many of the best candidates count as found.
        name: Any other than the default goes before the names of the results.

    Example:
        >>> metric = tf_ops.metrics.FactorizedTopK(tf.eye(3), ks=[1])
        >>> _ = metric.update_state(tf.eye(2, 3), true_candidate_ids=[0, 2])
        >>> float(metric.result()["recall_at_1"])
        0.5
    """

    _keras = keras
