"""One line that makes a Keras model train and evaluate without forming its logits."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.nn.head import layers as head_layers
from tf_ops.python.nn.head.layers import DeferredLogits, refusal
from tf_ops.python.nn.head.objective import Objective

# What would be handed the logits.
_METHODS = ("train_step", "test_step", "compute_loss", "compute_metrics")
_PATCHED = (*_METHODS, "__deepcopy__")


def fuse_head(model: keras.Model, *, enable: bool = True) -> keras.Model:
    """Makes `fit` and `evaluate` compute the last layer and the loss together, in chunks.

    The loss, the accuracy and the gradients stay the same. `predict`, `generate`, saving and export
    do not change, so call this again on a model that you load. It outlasts `compile` and a deep
    copy.

    Args:
        model: A compiled Keras 3 model with one output, which comes from a `Dense` layer, linear or
            softmax, or from a `ReversibleEmbedding` called with `reverse=True`. Its loss is a
            sparse categorical cross-entropy, and its metrics, if any, are the accuracy.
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
    if enable and not _is_fused(model):
        steps = _FusedSteps(model)
        vars(model).update({name: getattr(steps, name) for name in _METHODS})
        vars(model)["__deepcopy__"] = steps.copy_model
    elif not enable and _is_fused(model):
        for name in _PATCHED:
            del vars(model)[name]
    model.train_function = model.test_function = None
    return model


@contextlib.contextmanager
def temporarily(model: keras.Model, fused: bool) -> Iterator[None]:
    """The model's head is fused, or not. Afterwards all is as it was."""
    names = (*_PATCHED, "train_function", "test_function")
    before = {name: vars(model)[name] for name in names if name in vars(model)}
    try:
        fuse_head(model, enable=fused)
        yield
    finally:
        fuse_head(model, enable=False)
        vars(model).update(before)


def _is_fused(model: keras.Model) -> bool:
    return isinstance(getattr(model.train_step, "__self__", None), _FusedSteps)


class _FusedSteps:
    """Stands in for four methods of a model. Keras's own steps still run, and call the others."""

    def __init__(self, model: keras.Model) -> None:
        self._model = model
        self._layer_found: keras.Layer | None = None
        if not model.compiled:
            raise refusal("it is not compiled. Call `compile` first.")
        for name in _METHODS:
            if name in vars(model) or getattr(type(model), name) is not getattr(keras.Model, name):
                raise refusal(f"it has a `{name}` of its own, which may need the logits.")
        self._check(head_layers.find(model))

    def copy_model(self, memo: dict[int, object]) -> keras.Model:
        """Keras copies a model by saving and loading it, which knows nothing of us."""
        load, arguments = self._model.__reduce__()
        return fuse_head(load(*arguments))

    def train_step(self, data: Any) -> Any:
        return self._step(keras.Model.train_step, data)

    def test_step(self, data: Any) -> Any:
        return self._step(keras.Model.test_step, data)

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
        if head is not None and head.scores is not None:
            y, y_pred = head.scores
        return keras.Model.compute_metrics(self._model, x, y, y_pred, sample_weight)

    @tf.autograph.experimental.do_not_convert
    def _step(self, step: Any, data: Any) -> Any:
        """The model may have changed, or been compiled again, since the last trace."""
        model, inputs = self._model, keras.utils.unpack_x_y_sample_weight(data)[0]
        layer = (
            head_layers.find(model) or self._layer_found or head_layers.find_by_call(model, inputs)
        )
        self._layer_found = layer
        self._check(layer)
        with head_layers.deferring_logits(layer):
            return step(model, data)

    def _check(self, layer: keras.Layer | None) -> None:
        objective = Objective.of(self._model)
        if layer is not None:
            head_layers.check(self._model, layer)
            objective.check_fits(layer, head_layers.gives_probabilities(layer))


def _deferred_in(y_pred: Any) -> DeferredLogits | None:
    outputs = keras.tree.flatten(y_pred)
    return outputs[0] if len(outputs) == 1 and isinstance(outputs[0], DeferredLogits) else None
