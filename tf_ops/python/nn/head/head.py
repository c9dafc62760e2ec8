"""An output layer and its loss together, so that only a chunk's logits exist at a time."""

import math
from collections.abc import Callable, Collection
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.cross_entropy import ops
from tf_ops.python.nn.cross_entropy.options import LossOptions
from tf_ops.python.nn.head.chunks import Chunks, Size, Spec, Take, Tensors, sizes_of
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.types import Scalar

_CHUNK_LOGITS = 20 << 20
_MIN_CHUNK = 128
_SMALL_KERNEL = 1 << 16
_MAX_CHUNK = 2048  # Over more rows, the float32 sums within a product drift too far.


class Head:
    """Attributes:
    inputs: "features", a matrix with a row for each example; "kernel"; and "bias", if any.
    labels: A vector.
    transposed: Whether the kernel has a row for each class.
    options: Those of the cross-entropy ops.
    """

    def __init__(
        self,
        inputs: Tensors,
        labels: tf.Tensor,
        keep: tf.Tensor | None,
        transposed: bool,
        options: LossOptions,
        chunk_size: int | None = None,
    ) -> None:
        """Examples that `keep` does not flag take part in no product, and their results are 0."""
        self.inputs, self.labels = inputs, labels
        self.transposed, self.options = transposed, options
        self.dtype = compute_dtype(inputs["features"].dtype)
        width, classes = sizes_of(inputs["kernel"])[:: -1 if transposed else 1]
        if chunk_size:
            limit = sole_limit = min(chunk_size, tf.int32.max)
        else:
            limit = _chunk_size(width, classes)
            # A sole chunk has no second copy of the kernel's gradient, so it gets that memory.
            sole_limit = limit + width
        self._chunks = Chunks(labels, keep, limit, sole_limit)

    def predicted(self) -> tf.Tensor:
        with private_tf.stop_recording():
            return tf.stop_gradient(self._sweep(self.inputs)["predicted"])

    def losses(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Each example's loss and predicted class. The gradient forms the logits a second time."""

        def forward(inputs: Tensors, wanted: list[str]) -> Any:
            found = self._sweep(inputs)
            return found["loss"], found["predicted"], {}

        return self._with_gradient(forward, lambda upstream: upstream)

    def total(self, weights: tf.Tensor, scale: Scalar = 1) -> tuple[tf.Tensor, tf.Tensor]:
        """The weighted sum of the losses, and each example's predicted class.

        Args:
            weights: One for each example.
            scale: The gradient that the sum is expected to get, such as a loss scale. The gradients
                that a tape will want are formed now, at that scale. With None, they wait.
        """
        weights = tf.stop_gradient(weights)

        def forward(inputs: Tensors, wanted: list[str]) -> Any:
            if scale is None or not wanted:
                found, formed = self._sweep(inputs), {}
            else:
                found = self._sweep(inputs, weights * scale, wanted)
                formed = {name: found[name] for name in wanted}
            return tf.reduce_sum(found["loss"] * weights), found["predicted"], formed

        return self._with_gradient(forward, lambda upstream: upstream * weights, scale)

    def _with_gradient(
        self, forward: Callable[..., Any], per_example: Callable[..., tf.Tensor], scale: Scalar = 1
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """forward(inputs, wanted) returns a value, the classes, and any gradients it formed."""
        watched = [name for name, x in self.inputs.items() if private_tf.is_watched(x)]
        if any(map(private_tf.has_tangent, self.inputs.values())):
            watched = []  # Forward mode differentiates the gradient, so none is formed ahead.

        def call(*tensors: tf.Tensor) -> Any:
            inputs = dict(zip(self.inputs, tensors, strict=True))
            with private_tf.stop_recording():  # Or the tape would hold every chunk's logits.
                value, predicted, formed = forward(inputs, watched)

            def gradient(upstream: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor | None]:
                upstream = tf.convert_to_tensor(upstream)  # After a gather, it comes as slices.
                grads = _rescaled(formed, upstream, scale, result) if formed else {}
                # A tape outside the function, or `tf.gradients`, was not there to be asked.
                asked = watched if watched and not private_tf.is_deriving_graph() else list(inputs)
                missing = [name for name in asked if name not in formed]
                if missing:
                    grads |= self._sweep(inputs, per_example(upstream), missing)
                return [
                    tf.cast(grads[k], x.dtype) if k in asked else None for k, x in inputs.items()
                ]

            return (value, predicted), gradient

        result, predicted = private_tf.call_with_gradient(call, *self.inputs.values())
        return result, predicted

    def _sweep(
        self, inputs: Tensors, upstream: tf.Tensor | None = None, wanted: Collection[str] = ()
    ) -> Tensors:
        """ "loss", "predicted", and the gradient by each input that is wanted."""
        kernel, transposed = inputs["kernel"], self.transposed

        def body(take: Take) -> tuple[Tensors, Tensors]:
            features = take(inputs["features"])
            logits = tf.matmul(features, kernel, transpose_b=transposed)
            if "bias" in inputs:
                logits = tf.nn.bias_add(logits, inputs["bias"])
            arguments = {"logits": logits, "labels": take(self.labels)}
            if upstream is None:
                loss, _, predicted = self.options.run(ops.cross_entropy_v2, **arguments)
                return {"loss": loss, "predicted": predicted}, {}
            loss, _, predicted, grad = self.options.run(
                ops.cross_entropy_and_grad, upstream=take(upstream), **arguments
            )
            results, terms = {"loss": loss, "predicted": predicted}, {}
            if "features" in wanted:
                results["features"] = tf.matmul(grad, kernel, transpose_b=not transposed)
            if "kernel" in wanted:
                left, right = (grad, features) if transposed else (features, grad)
                terms["kernel"] = tf.matmul(left, right, transpose_a=True)
            if "bias" in wanted:
                terms["bias"] = tf.raw_ops.BiasAddGrad(out_backprop=tf.cast(grad, self.dtype))
            return results, terms

        results = {"loss": Spec([], self.dtype), "predicted": Spec([], tf.int64)}
        if "features" in wanted:
            results["features"] = Spec(sizes_of(inputs["features"])[1:], kernel.dtype)
        # A small kernel means many chunks, whose float32 total would drift.
        is_small = (kernel.shape.num_elements() or math.inf) <= _SMALL_KERNEL
        dtype = tf.float64 if is_small else self.dtype
        totals = {k: Spec(sizes_of(inputs[k]), dtype) for k in wanted if k != "features"}
        return self._chunks.loop(body, results, totals)


def _rescaled(formed: Tensors, upstream: tf.Tensor, scale: Scalar, result: tf.Tensor) -> Tensors:
    factor = upstream / scale + private_tf.call_with_gradient(_zero_without_gradient, result)
    return {name: tf.cast(grad, factor.dtype) * factor for name, grad in formed.items()}


def _zero_without_gradient(result: tf.Tensor) -> Any:
    """To a tape, gradients that were formed ahead are constants. Their derivative is not zero."""

    def refuse(_: tf.Tensor) -> None:
        raise LookupError("linear_cross_entropy has a second derivative only with reduction=None.")

    return tf.zeros([], result.dtype), refuse


def _chunk_size(width: Size, classes: Size) -> Size:
    """Each chunk costs a few passes over the kernel, so it must not be small beside that."""
    is_known = isinstance(width, int) and isinstance(classes, int)
    larger, smaller = (max, min) if is_known else (tf.maximum, tf.minimum)
    size = smaller(_CHUNK_LOGITS // larger(classes, 1), _MAX_CHUNK)
    return larger(_MIN_CHUNK, larger(size, width // 2)) // 32 * 32
