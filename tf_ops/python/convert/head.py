"""One line that makes a Keras model train and evaluate without forming its logits."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.convert import steps
from tf_ops.python.nn import interception
from tf_ops.python.nn.head import layers as head_layers
from tf_ops.python.nn.head.layers import CannotFuse, DeferredLogits, refusal
from tf_ops.python.nn.head.objective import Objective

HEAD = "head"  # The name of its wrapping.
_METHODS = ("compute_loss", "compute_metrics")


def fuse_head(model: keras.Model, *, enable: bool = True) -> keras.Model:
    """Makes `fit` and `evaluate` compute the last layer and the loss together, in chunks.

    The loss, the metrics and the gradients stay the same. `predict`, `generate`, saving and export
    do not change, so call this again on a model that you load. It outlasts `compile` and a deep
    copy.

    Args:
        model: A compiled Keras 3 model with one output, which comes from a `Dense` layer, linear or
            softmax, or from a `ReversibleEmbedding` called with `reverse=True`. Its loss is a
            sparse categorical cross-entropy. Its metrics may be the accuracy, the top-k accuracy,
            the cross-entropy and keras-hub's perplexity.
        enable: False undoes it.

    Returns:
        The model itself.

    Raises:
        ValueError: If the model, its loss or a metric needs the logits. Where a subclass's `call`
            decides, the first step raises it.
    """
    if not isinstance(model, keras.Model):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"`model` must be a Keras 3 model, but is a {kind}.")
    steps.wrap(model, HEAD, FusedHead(model) if enable else None)
    return model


class FusedHead:
    """Keras's own steps still run. Within them it stands in for two methods of the model.

    Args:
        fewest_classes: If given, the head is fused only where it can be and has so many. Otherwise
            one that cannot be fused raises.
    """

    def __init__(self, model: keras.Model, fewest_classes: int | None = None) -> None:
        self._model, self.fewest_classes = model, fewest_classes
        self._layer_found: keras.Layer | None = None
        if not model.compiled:
            raise refusal("it is not compiled. Call `compile` first.")
        for name in ("train_step", "test_step", *_METHODS):  # They would be handed the logits.
            if steps.own_step(model, name) is not getattr(keras.Model, name):
                raise refusal(f"it has a `{name}` of its own, which may need the logits.")
        if fewest_classes and model.run_eagerly:
            raise refusal("the model runs eagerly.")
        self.layer = head_layers.find(model)
        self._check(self.layer)

    def repeat_on(self, copy: keras.Model) -> None:
        with contextlib.suppress(CannotFuse):
            steps.wrap(copy, HEAD, FusedHead(copy, self.fewest_classes))

    @contextlib.contextmanager
    def around(self, data: object, training: bool) -> Iterator[None]:
        """The model may have changed, or been compiled again, since the last trace."""
        layer = self._find(data) if self.fewest_classes is None else self._try(data, training)
        if layer is None:
            yield
            return
        methods = [(self._model, name, getattr(self, name)) for name in _METHODS]
        with interception.replacing(methods), head_layers.deferring_logits(layer):
            yield

    def _find(self, data: object) -> keras.Layer:
        model, inputs = self._model, keras.utils.unpack_x_y_sample_weight(data)[0]
        layer = (
            head_layers.find(model) or self._layer_found or head_layers.find_by_call(model, inputs)
        )
        self._layer_found = layer
        self._check(layer)
        return layer

    def _try(self, data: object, training: bool) -> keras.Layer | None:
        """The head, if the model and its loss can be traced on the side without the logits."""

        def fused_loss(batch: Any) -> tf.Tensor:
            x, y, sample_weight = batch
            head = _deferred_in(private_keras.call_as_in_a_step(self._model, x, training))
            if head is None:
                raise refusal("it does not return the result of its head.")
            return Objective.of(self._model).evaluate(head, y, sample_weight, tf.ones([]))[0]

        if tf.executing_eagerly():  # Each step would pay for the trial.
            return None
        try:
            layer = self._find(data)
            with head_layers.deferring_logits(layer):
                private_keras.trace_aside(fused_loss, keras.utils.unpack_x_y_sample_weight(data))
        except Exception:  # If the fault is the model's own, stock's step will raise it.
            return None
        return layer

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        model, head = self._model, _deferred_in(y_pred)
        if head is None:
            return keras.Model.compute_loss(model, x, y, y_pred, sample_weight, training)
        head.is_used, scale = True, tf.ones([])
        if training and model.optimizer is not None:
            scale = model.optimizer.scale_loss(scale)
        loss, head.scores = Objective.of(model).evaluate(head, y, sample_weight, scale)
        total = tf.cast(loss, keras.config.floatx())
        return functools.reduce(keras.ops.add, private_keras.added_losses(model), total)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        head = _deferred_in(y_pred)

        def as_stock(y: Any, y_pred: Any) -> Any:
            return keras.Model.compute_metrics(self._model, x, y, y_pred, sample_weight)

        if head is None or head.scores is None:
            return as_stock(y, y_pred)
        return head.scores.update(self._model, as_stock)

    def _check(self, layer: keras.Layer | None) -> None:
        objective = Objective.of(self._model)
        if layer is not None:
            head_layers.check(self._model, layer)
            objective.check_fits(layer, head_layers.gives_probabilities(layer))
            if head_layers.classes(layer) < (self.fewest_classes or 0):
                raise refusal(f"with under {self.fewest_classes} classes it would gain nothing.")


def _deferred_in(y_pred: Any) -> DeferredLogits | None:
    outputs = keras.tree.flatten(y_pred)
    return outputs[0] if len(outputs) == 1 and isinstance(outputs[0], DeferredLogits) else None
