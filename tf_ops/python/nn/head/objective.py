"""A compiled model's loss and accuracy, from a head whose logits were not formed."""

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.nn.cross_entropy.options import LossOptions
from tf_ops.python.nn.head.functions import make_head
from tf_ops.python.nn.head.head import Head
from tf_ops.python.nn.head.layers import DeferredLogits, name_of, refusal
from tf_ops.python.runtime import twins


@dataclass(frozen=True)
class Objective:
    """What the model was compiled with.

    Attributes:
        loss: A sparse cross-entropy.
        loss_weight: What it is multiplied by.
        has_accuracy: Whether there is any metric.
        weighs_accuracy: Whether all metrics take the sample weights.
    """

    loss: keras.Loss
    loss_weight: Any
    has_accuracy: bool
    weighs_accuracy: bool

    @classmethod
    def of(cls, model: keras.Model) -> "Objective":
        given, weights, plain, weighted = map(_leaves, private_keras.compiled_objective(model))
        if len(given) != 1:
            raise refusal(f"it was compiled with {len(given)} losses, and not one.")
        for metric in plain + weighted:
            if not _is_accuracy(metric):
                raise refusal(f"the metric `{name_of(metric)}` is not sparse categorical accuracy.")
        return cls(
            _sparse_cross_entropy(given[0]), (weights or [1])[0], bool(plain + weighted), not plain
        )

    def check_fits(self, head: keras.Layer, gives_probabilities: bool) -> None:
        if self.loss.get_config()["from_logits"] == gives_probabilities:
            kind = "probabilities" if gives_probabilities else "logits"
            raise refusal(
                f"the head `{head.name}` gives {kind}, but the loss `{self.loss.name}` has "
                f"from_logits={gives_probabilities}."
            )

    def evaluate(
        self, head: DeferredLogits, y: Any, sample_weight: Any, scale: Any
    ) -> tuple[tf.Tensor, tuple[tf.Tensor, tf.Tensor] | None]:
        """The loss, and a `y` and `y_pred` of two classes that have the model's accuracy."""
        config, rank = private_keras.cross_entropy_config(self.loss), head.features.shape.rank
        if config["axis"] not in (-1, rank - 1):
            raise refusal(
                f"the loss `{self.loss.name}` has axis={config['axis']}, and not the last."
            )
        y = keras.ops.convert_to_tensor(_only(y, "targets"))
        sample_weight = None if sample_weight is None else _only(sample_weight, "sample weights")
        has_column = y.shape.rank == rank and y.shape[-1] == 1
        targets = tf.squeeze(y, -1) if has_column else y
        labels, mask = tf.cast(targets, tf.int64), private_keras.mask_of(head)
        options = LossOptions.of(
            head.features.dtype,
            label_smoothing=config.get("label_smoothing", 0),
            soft_cap=head.soft_cap,
        )

        def sweep(labels: tf.Tensor, keep: tf.Tensor | None) -> Head:
            return make_head(
                head.features, head.kernel, head.bias, labels, keep, head.transposed, options
            )

        counts, ignored = mask, config["ignore_class"]
        if ignored is not None:
            counts = (
                tf.not_equal(labels, ignored)
                if mask is None
                else mask & tf.not_equal(labels, ignored)
            )
        weights = self._weights(labels, sample_weight, counts, options.z_loss.dtype)
        keep = None if counts is None and sample_weight is None else tf.not_equal(weights, 0)
        weights *= tf.cast(self.loss_weight, weights.dtype)  # It may be 0, and the accuracy not.
        loss, predicted = sweep(labels, keep).total(weights, tf.cast(scale, weights.dtype))
        if not self.has_accuracy:
            return loss, None
        if keep is not None and (ignored is not None or sample_weight is not None):
            # Keras's accuracy knows nothing of `ignore_class`, and perhaps nothing of the weights.
            rest = self._scored(labels, sample_weight, mask) & ~keep
            predicted += sweep(tf.zeros_like(labels), rest).predicted()
        return loss, _two_classes(y, labels, predicted, mask)

    def _weights(
        self, labels: tf.Tensor, sample_weight: Any, mask: Any, dtype: tf.DType
    ) -> tf.Tensor:
        """What each example's loss counts for: the slope of Keras's reduction, which is linear."""
        each = tf.zeros_like(labels, dtype)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(each)
            total = private_keras.reduce_losses(each, sample_weight, mask, self.loss.reduction)
        return tf.reshape(tape.gradient(total, each), [-1])

    def _scored(self, labels: tf.Tensor, sample_weight: Any, mask: Any) -> tf.Tensor:
        """Flags for the examples whose predicted class may change a metric."""
        flags = labels >= 0
        if mask is not None:
            flags &= mask
        if (
            self.weighs_accuracy
            and sample_weight is not None
            and len(sample_weight.shape) == labels.shape.rank
        ):
            flags &= tf.cast(sample_weight, tf.bool)
        return tf.reshape(flags, [-1])


def _two_classes(
    y: tf.Tensor, labels: tf.Tensor, predicted: tf.Tensor, mask: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    predicted = tf.ensure_shape(tf.reshape(predicted, tf.shape(labels)), labels.shape)
    hits = tf.cast(tf.equal(predicted, labels), tf.float32)
    scores = tf.stack([1 - hits, hits], -1)
    if mask is not None:
        private_keras.set_mask(scores, mask)
    return tf.ones_like(y), scores


def _sparse_cross_entropy(given: Any) -> keras.Loss:
    loss = given
    if isinstance(given, str):
        is_short = given.lower() in ("crossentropy", "ce")
        loss = keras.losses.sparse_categorical_crossentropy if is_short else keras.losses.get(given)
    if loss is keras.losses.sparse_categorical_crossentropy:
        loss = keras.losses.SparseCategoricalCrossentropy()
    stock = keras.losses.SparseCategoricalCrossentropy
    if type(loss) not in (stock, twins.ours_for(stock)):
        raise refusal(f"the loss is `{name_of(given)}`, and not SparseCategoricalCrossentropy.")
    if loss.reduction in (None, "none"):
        raise refusal(f"the loss `{loss.name}` has no reduction.")
    return loss


def _is_accuracy(metric: Any) -> bool:
    if isinstance(metric, str):
        return metric.lower().replace("_", "") in ("acc", "accuracy", "sparsecategoricalaccuracy")
    is_function = metric is keras.metrics.sparse_categorical_accuracy
    return is_function or type(metric) is keras.metrics.SparseCategoricalAccuracy


def _leaves(structure: Any) -> list[Any]:
    return [each for each in keras.tree.flatten(structure) if each is not None]


def _only(structure: Any, what: str) -> Any:
    leaves = _leaves(structure)
    if len(leaves) != 1:
        raise refusal(f"the data has {len(leaves)} tensors of {what}, and not one.")
    return leaves[0]
