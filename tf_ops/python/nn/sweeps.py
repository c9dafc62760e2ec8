"""Losses whose gradients come out of the same sweep over the logits as they do."""

from collections.abc import Callable, Collection
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.chunks import Tensors
from tf_ops.python.runtime.types import Scalar


class Swept:
    """Attributes:
    inputs: The tensors that the loss has a gradient by.
    scores: The names of further results of a sweep, with a value for each example.
    function: The public name, for messages.
    is_in_forward_mode: Then no tape records within a gradient function, so a sweep must avoid ops
        whose gradient needs one.
    """

    inputs: Tensors
    scores: Collection[str] = ()
    function: str
    is_in_forward_mode = False

    def sweep(
        self, inputs: Tensors, upstream: tf.Tensor | None = None, wanted: Collection[str] = ()
    ) -> Tensors:
        """Each example's "loss" and scores, and the gradient by each input that is wanted."""
        raise NotImplementedError

    def losses(self) -> tuple[tf.Tensor, Tensors]:
        """Each example's loss, and the scores. The gradient forms the logits a second time."""

        def forward(inputs: Tensors, wanted: list[str]) -> Any:
            found = self.sweep(inputs)
            return found["loss"], found, {}

        return self._with_gradient(forward, lambda upstream: upstream)

    def total(self, weights: tf.Tensor, scale: Scalar = 1) -> tuple[tf.Tensor, Tensors]:
        """The weighted sum of the losses, and the scores.

        Args:
            weights: One for each example.
            scale: The gradient that the sum is expected to get, such as a loss scale. The gradients
                that a tape will want are formed now, at that scale. With None, they wait.
        """
        weights = tf.stop_gradient(weights)

        def forward(inputs: Tensors, wanted: list[str]) -> Any:
            if scale is None or not wanted:
                found, formed = self.sweep(inputs), {}
            else:
                found = self.sweep(inputs, weights * scale, wanted)
                formed = {name: found[name] for name in wanted}
            return tf.reduce_sum(found["loss"] * weights), found, formed

        return self._with_gradient(forward, lambda upstream: upstream * weights, scale)

    def _with_gradient(
        self, forward: Callable[..., Any], per_example: Callable[..., tf.Tensor], scale: Scalar = 1
    ) -> tuple[tf.Tensor, Tensors]:
        """forward(inputs, wanted) returns a value, the sweep's results, and any gradients."""
        watched = [name for name, x in self.inputs.items() if private_tf.is_watched(x)]
        self.is_in_forward_mode = any(map(private_tf.has_tangent, self.inputs.values()))
        if self.is_in_forward_mode:
            watched = []  # Forward mode differentiates the gradient, so none is formed ahead.
        scores: Tensors = {}

        def call(*tensors: tf.Tensor) -> Any:
            inputs = dict(zip(self.inputs, tensors, strict=True))
            with private_tf.stop_recording():  # Or the tape would hold every chunk's logits.
                value, found, formed = forward(inputs, watched)
                scores.update({name: tf.stop_gradient(found[name]) for name in self.scores})

            def gradient(upstream: tf.Tensor) -> list[tf.Tensor | None]:
                upstream = tf.convert_to_tensor(upstream)  # After a gather, it comes as slices.
                if self.is_in_forward_mode:  # Or a gather of it would make the tangent slices.
                    upstream = tf.reshape(upstream, tf.shape(upstream))
                grads = self._rescaled(formed, upstream / scale, result) if formed else {}
                # A tape outside the function, or `tf.gradients`, was not there to be asked.
                asked = watched if watched and not private_tf.is_deriving_graph() else list(inputs)
                missing = [name for name in asked if name not in formed]
                if missing:
                    grads |= self.sweep(inputs, per_example(upstream), missing)
                return [
                    tf.cast(grads[k], x.dtype) if k in asked else None for k, x in inputs.items()
                ]

            return value, gradient

        result = private_tf.call_with_gradient(call, *self.inputs.values())
        return result, scores

    def _rescaled(self, formed: Tensors, factor: tf.Tensor, result: tf.Tensor) -> Tensors:
        """A tape takes gradients that were formed ahead for constants, which they are not."""

        def refuse(_: tf.Tensor) -> None:
            raise LookupError(f"{self.function} has a second derivative only with reduction=None.")

        factor += private_tf.call_with_gradient(lambda x: (tf.zeros([], x.dtype), refuse), result)
        return {name: tf.cast(grad, factor.dtype) * factor for name, grad in formed.items()}
