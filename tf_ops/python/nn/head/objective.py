"""A compiled model's loss, and what its metrics need, from a head that formed no logits."""

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.nn.cross_entropy.options import LossOptions
from tf_ops.python.nn.head.functions import make_head
from tf_ops.python.nn.head.head import Head
from tf_ops.python.nn.head.layers import DeferredLogits, name_of, refusal
from tf_ops.python.nn.head.metrics import Kind, Scores
from tf_ops.python.runtime import twins


@dataclass(frozen=True)
class Objective:
    """What the model was compiled with.

    Attributes:
        loss: A sparse cross-entropy.
        loss_weight: What it is multiplied by.
        metrics: The name of each, and what it needs.
        weighs_metrics: Whether all metrics take the sample weights.
    """

    loss: keras.Loss
    loss_weight: Any
    metrics: list[tuple[str, Kind]]
    weighs_metrics: bool

    @classmethod
    def of(cls, model: keras.Model) -> "Objective":
        given, weights, plain, weighted = map(_leaves, private_keras.compiled_objective(model))
        if len(given) != 1:
            raise refusal(f"it was compiled with {len(given)} losses, and not one.")
        metrics = [(name_of(metric), Kind.of(metric)) for metric in plain + weighted]
        return cls(_sparse_cross_entropy(given[0]), (weights or [1])[0], metrics, not plain)

    def check_fits(self, head: keras.Layer, gives_probabilities: bool) -> None:
        users = [(f"loss `{self.loss.name}`", self.loss.get_config()["from_logits"])]
        users += [(f"metric `{name}`", kind.takes_logits) for name, kind in self.metrics]
        for user, takes_logits in users:
            if takes_logits == gives_probabilities:
                kind = "probabilities" if gives_probabilities else "logits"
                raise refusal(
                    f"the head `{head.name}` gives {kind}, but the {user} has "
                    f"from_logits={gives_probabilities}."
                )

    def evaluate(
        self, head: DeferredLogits, y: Any, sample_weight: Any, scale: Any
    ) -> tuple[tf.Tensor, Scores | None]:
        """The loss, and what any metrics need."""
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

        needed = sorted({kind.score for _, kind in self.metrics})

        def sweep(labels: tf.Tensor, keep: tf.Tensor | None) -> Head:
            return make_head(
                head.features,
                head.kernel,
                head.bias,
                labels,
                keep,
                head.transposed,
                options,
                scores=needed,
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
        weights *= tf.cast(self.loss_weight, weights.dtype)  # It may be 0, and the metrics not.
        loss, found = sweep(labels, keep).total(weights, tf.cast(scale, weights.dtype))
        if not needed:
            return loss, None
        exists = (labels >= 0) & (
            labels < tf.shape(head.kernel, tf.int64)[0 if head.transposed else 1]
        )
        if keep is not None and (ignored is not None or sample_weight is not None):
            # Keras's metrics know nothing of the loss's `ignore_class`, and perhaps of the weights.
            rest = sweep(labels, self._scored(exists, sample_weight, mask) & ~keep).scores_alone()
            found = {name: found[name] + rest[name] for name in needed}
        values = {
            k: tf.ensure_shape(tf.reshape(x, tf.shape(labels)), labels.shape)
            for k, x in found.items()
        }
        return loss, Scores(y, labels, values, exists, mask)

    def _weights(
        self, labels: tf.Tensor, sample_weight: Any, mask: Any, dtype: tf.DType
    ) -> tf.Tensor:
        """What each example's loss counts for: the slope of Keras's reduction, which is linear."""
        each = tf.zeros_like(labels, dtype)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(each)
            total = private_keras.reduce_losses(each, sample_weight, mask, self.loss.reduction)
        return tf.reshape(tape.gradient(total, each), [-1])

    def _scored(self, flags: tf.Tensor, sample_weight: Any, mask: Any) -> tf.Tensor:
        """Of the examples that are flagged, those whose scores may change a metric."""
        if mask is not None:
            flags &= mask
        if (
            self.weighs_metrics
            and sample_weight is not None
            and len(sample_weight.shape) == flags.shape.rank
        ):
            flags &= tf.cast(sample_weight, tf.bool)
        return tf.reshape(flags, [-1])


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


def _leaves(structure: Any) -> list[Any]:
    return [each for each in keras.tree.flatten(structure) if each is not None]


def _only(structure: Any, what: str) -> Any:
    leaves = _leaves(structure)
    if len(leaves) != 1:
        raise refusal(f"the data has {len(leaves)} tensors of {what}, and not one.")
    return leaves[0]
