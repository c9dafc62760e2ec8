"""The Keras layers that can be a fused head, and how to find a model's."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import keras
import tensorflow as tf
from keras.layers import Dense, ReversibleEmbedding

from tf_ops.python.compat import private_keras, private_tf
from tf_ops.python.nn import interception

REFUSAL = "tf_ops.fuse_head cannot fuse this model: "


class CannotFuse(ValueError):
    """The message names the layer, loss or metric."""


def refusal(reason: str) -> CannotFuse:
    return CannotFuse(f"{REFUSAL}{reason}")


class DeferredLogits:
    """What a head returns in place of its logits. Keras hands it on, and gives it the mask.

    Attributes:
        scores: What the loss leaves for the metrics.
        is_used: Whether the loss has received it.
    """

    def __init__(
        self,
        features: tf.Tensor,
        kernel: tf.Tensor,
        bias: tf.Tensor | None = None,
        transposed: bool = False,
        soft_cap: float | None = None,
    ) -> None:
        self.features, self.kernel, self.bias = features, kernel, bias
        self.transposed, self.soft_cap = transposed, soft_cap
        self.scores: Any = None
        self.is_used = False


def find(model: keras.Model) -> keras.Layer | None:
    """The layer that the model ends in. None if only a call of the model can tell."""
    layer, is_reversed = model, False
    while isinstance(layer, keras.Sequential) or private_keras.is_functional(layer):
        if isinstance(layer, keras.Sequential):
            if not layer.layers:
                raise refusal(f"the model `{layer.name}` has no layers.")
            layer = layer.layers[-1]
        elif len(layer.outputs) != 1:
            raise refusal(
                f"the model `{layer.name}` has {len(layer.outputs)} outputs, and not one."
            )
        else:
            layer, arguments = private_keras.call_behind(layer.outputs[0])
            is_reversed = bool(arguments.get("reverse"))
    if isinstance(layer, Dense) or (isinstance(layer, ReversibleEmbedding) and is_reversed):
        return layer
    if _candidates(layer):
        return None
    raise refusal(
        f"the model ends in {_describe(layer)}, and not in a Dense layer or a reversed embedding."
    )


def find_by_call(model: keras.Model, inputs: Any) -> keras.Layer:
    """Traces the model on the side, to see which layer's result it returns."""
    calls: list[tuple[keras.Layer, Any]] = []
    found: list[keras.Layer] = []

    def watch(layer: keras.Layer, *args: object, **kwargs: object) -> Any:
        calls.append((layer, type(layer).call(layer, *args, **kwargs)))
        return calls[-1][1]

    def trace(x: Any) -> Any:
        outputs = keras.tree.flatten(model(x))
        found[:] = [layer for layer, y in calls if len(outputs) == 1 and y is outputs[0]]
        return outputs

    with _intercepting(_candidates(model), watch):
        private_keras.trace_aside(trace, inputs)
    if not found:
        raise refusal(
            f"the model {_describe(model)} does not return the result of one Dense layer or "
            "reversed embedding."
        )
    return found[0]


def check(model: keras.Model, layer: keras.Layer) -> None:
    stock = Dense if isinstance(layer, Dense) else ReversibleEmbedding
    activation = getattr(layer, "activation", keras.activations.linear)
    is_plain = activation in (keras.activations.linear, keras.activations.softmax)
    around = [x for x in (model, *private_keras.layers_within(model)) if layer in _candidates(x)]
    is_regularized = any(each.activity_regularizer for each in (layer, *around))
    reasons = {
        "has a `call` of its own": type(layer).call is not stock.call,
        f"has the activation `{name_of(activation)}`, and not linear or softmax": not is_plain,
        "is under an activity regularizer, which needs the logits": is_regularized,
        "is quantized": layer.quantization_mode,
        "is rematerialized": private_keras.is_rematerialized(layer),
        "has a single class": classes(layer) < 2,
    }
    for reason, holds in reasons.items():
        if holds:
            raise refusal(f"the head, {_describe(layer)}, {reason}.")


def classes(layer: keras.Layer) -> int:
    return layer.units if isinstance(layer, Dense) else layer.input_dim


def gives_probabilities(layer: keras.Layer) -> bool:
    return getattr(layer, "activation", None) is keras.activations.softmax


@contextlib.contextmanager
def deferring_logits(layer: keras.Layer) -> Iterator[None]:
    """Meanwhile, in this thread, the head returns `DeferredLogits`. Only the loss can use that."""
    deferred: list[DeferredLogits] = []

    def defer(layer: keras.Layer, inputs: Any, **kwargs: object) -> Any:
        if isinstance(layer, ReversibleEmbedding) and not kwargs.get("reverse"):
            return type(layer).call(layer, inputs, **kwargs)
        deferred.append(_deferred(layer, inputs))
        return deferred[-1]

    try:
        with _intercepting([layer], defer):
            yield
    except Exception as error:
        if all(each.is_used for each in deferred):
            raise
        raise refusal(
            f"the result of the head, {_describe(layer)}, is used by more than the loss."
        ) from error


def _deferred(layer: keras.Layer, features: Any) -> DeferredLogits:
    """Within the layer's call, where its weights come in the dtype that it computes in."""
    if not isinstance(features, tf.Tensor):
        raise refusal(f"the head's input is a {type(features).__name__}, and not a dense tensor.")
    if isinstance(layer, Dense):
        head = DeferredLogits(
            features, _read(layer.kernel), None if layer.bias is None else _read(layer.bias)
        )
    else:
        kernel = _read(layer.embeddings if layer.tie_weights else layer.reverse_embeddings)
        head = DeferredLogits(features, kernel, None, layer.tie_weights, layer.logit_soft_cap)
    dtype = getattr(layer, "reverse_dtype", None) or keras.backend.result_type(
        features.dtype, head.kernel.dtype
    )
    head.features = tf.cast(features, dtype)
    return head


def _read(weight: Any) -> tf.Tensor:
    """A tape watches a frozen layer's variables too, so those are hidden from it."""
    if getattr(weight, "trainable", True):
        return keras.ops.convert_to_tensor(weight)
    with private_tf.stop_recording():
        return tf.identity(keras.ops.convert_to_tensor(weight))


def _intercepting(
    layers: list[keras.Layer], handler: Callable[..., object]
) -> AbstractContextManager[None]:
    for layer in filter(interception.has_replaced_call, layers):
        raise refusal(f"the `call` of {_describe(layer)} was replaced.")
    return interception.intercepting([(layer, handler) for layer in layers])


def _candidates(layer: Any) -> list[keras.Layer]:
    inner = private_keras.layers_within(layer) if isinstance(layer, keras.Layer) else []
    return [each for each in inner if isinstance(each, (Dense, ReversibleEmbedding))]


def name_of(given: Any) -> str:
    """Of a loss, metric or activation, in any form that Keras takes."""
    return given if isinstance(given, str) else getattr(given, "__name__", type(given).__name__)


def _describe(layer: Any) -> str:
    return f"`{layer.name}` ({type(layer).__name__})"
