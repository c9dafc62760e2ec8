"""A compiled model's metrics, from a head whose logits were not formed.

Each of Keras's own metrics still runs. It gets labels and predictions of a few classes, which
are made up so that they give it the value that the real ones would.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.overrides import package_of
from tf_ops.python.nn import interception
from tf_ops.python.nn.chunks import Tensors
from tf_ops.python.nn.head.layers import name_of, refusal

# Each of Keras's functions, with the score of `Head` that it needs.
_SCORES = {
    keras.metrics.sparse_categorical_accuracy: "hit",
    keras.metrics.sparse_top_k_categorical_accuracy: "rank",
    keras.metrics.sparse_categorical_crossentropy: "surprise",
}
_BY_NAME = {function.__name__.replace("_", ""): function for function in _SCORES}
_BY_NAME |= dict.fromkeys(["acc", "accuracy"], keras.metrics.sparse_categorical_accuracy)


class Kind(NamedTuple):
    """The score that a metric needs, and the metric's arguments."""

    score: str
    arguments: dict[str, Any]
    is_perplexity: bool = False

    @classmethod
    def of(cls, metric: Any) -> "Kind":
        """Of anything that `compile` takes or makes."""
        if (package_of(type(metric)), type(metric).__name__) == ("keras_hub", "Perplexity"):
            return cls("surprise", metric.get_config(), True)
        function, arguments = private_keras.function_of_metric(metric)
        if isinstance(function, str):
            function = _BY_NAME.get(function.lower().replace("_", ""))
        score = next((score for known, score in _SCORES.items() if function is known), None)
        if score is None or arguments.get("from_sorted_ids") or arguments.get("axis", -1) != -1:
            raise refusal(
                f"the metric `{name_of(metric)}` is not sparse categorical accuracy, top-k "
                "accuracy or cross-entropy, nor keras-hub's perplexity."
            )
        return cls(score, arguments)

    @property
    def takes_logits(self) -> bool | None:
        """None if it takes probabilities as well."""
        return bool(self.arguments.get("from_logits")) if self.score == "surprise" else None


@dataclass(frozen=True)
class Scores:
    """Attributes:
    y: The labels as the data has them.
    labels: As integers, without an axis of size 1 at the end.
    values: The head's scores, in the labels' shape.
    exists: Whether each label is one of the classes.
    """

    y: tf.Tensor
    labels: tf.Tensor
    values: Tensors
    exists: tf.Tensor
    mask: tf.Tensor | None

    def update(self, model: keras.Model, compute_metrics: Callable[[Any, Any], Any]) -> Any:
        """compute_metrics(y, y_pred) is Keras's own."""
        hit = self.values.get("hit", tf.zeros_like(self.labels))
        y, y_pred = tf.ones_like(self.y), self._masked(tf.one_hot(hit, 2))
        pairs = [(each, Kind.of(each)) for each in private_keras.built_metrics(model, y, y_pred)]
        handlers = [
            (metric, "update_state", functools.partial(self._update, metric, kind))
            for metric, kind in pairs
            if kind.score != "hit"
        ]
        with interception.replacing(handlers):
            return compute_metrics(y, y_pred)

    def _update(
        self, metric: keras.Metric, kind: Kind, *_: object, sample_weight: Any = None
    ) -> None:
        if kind.score == "rank":
            y, y_pred = self._for_top_k(kind.arguments.get("k", 5))
        elif kind.is_perplexity:
            masked = kind.arguments["mask_token_id"]
            y, y_pred = self._for_cross_entropy(kind, masked, stays=False)
            if masked is not None:
                counts = tf.cast(tf.not_equal(self.labels, masked), y_pred.dtype)
                counts = tf.reshape(counts, tf.shape(self.y))
                sample_weight = counts * tf.cast(
                    1 if sample_weight is None else sample_weight, counts.dtype
                )
        else:
            y, y_pred = self._for_cross_entropy(
                kind, kind.arguments.get("ignore_class"), stays=True
            )
        y = tf.ensure_shape(tf.reshape(y, tf.shape(self.y)), self.y.shape)
        type(metric).update_state(metric, y, self._masked(y_pred), sample_weight=sample_weight)

    def _for_top_k(self, k: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Class 0 is above k others, or below them."""
        is_found = tf.cast((self.values["rank"] < k) & self.exists, tf.float32)
        return tf.zeros_like(self.labels), 1 + (is_found[..., None] - 0.5) * tf.one_hot(0, k + 1)

    def _for_cross_entropy(
        self, kind: Kind, special: int | None, stays: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Two classes. A label that is no class stays, for Keras to refuse or ignore."""
        label = int(special == 0)
        is_special = False if special is None else tf.equal(self.labels, special)
        keeps = (~self.exists | is_special) if stays else ~(self.exists | is_special)
        surprise = tf.maximum(self.values["surprise"], 1e-30)
        other = surprise + tf.math.log(-tf.math.expm1(-surprise))
        logits = tf.stack([tf.zeros_like(other), other][:: -1 if label else 1], -1)
        y = tf.where(keeps, self.labels, label)
        return y, logits if kind.takes_logits else keras.activations.softmax(logits)

    def _masked(self, y_pred: tf.Tensor) -> tf.Tensor:
        if self.mask is not None:
            private_keras.set_mask(y_pred, self.mask)
        return y_pred
