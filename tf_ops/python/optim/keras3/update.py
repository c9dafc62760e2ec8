"""One update: scaling, clipping, decay, the rule and the average, in one pass."""

from typing import TYPE_CHECKING

import tensorflow as tf

from tf_ops.python.optim import clipping
from tf_ops.python.optim.keras3 import averaging, rounding
from tf_ops.python.optim.keras3.variables import unwrap
from tf_ops.python.optim.options import Options
from tf_ops.python.runtime.types import Gradient, Scalar, Write

if TYPE_CHECKING:
    from tf_ops.python.optim.keras3.base import FusedKeras3


class PreparedUpdate:
    """All that the variables of an update share is computed here, before any of them is written.

    Args:
        scale: What to multiply the gradients by, or None.
        squares: The squared norms of the scaled gradients, if the caller has them.
    """

    def __init__(
        self,
        optimizer: "FusedKeras3",
        grads: list[Gradient],
        variables: list[tf.Variable],
        scale: Scalar | None,
        squares: tf.Tensor | None = None,
    ) -> None:
        self._optimizer, self._grads, self._variables = optimizer, grads, variables
        self._lr = optimizer._scheduled(unwrap(optimizer.learning_rate))
        self._options = (
            self._scale_and_clip(scale, squares)
            | Options(decay=optimizer._decay(self._lr, variables))
            | averaging.options(optimizer)
            | rounding.options_for(optimizer, variables)
        )
        optimizer._begin_update()

    def run(self, positions: list[int] | None = None) -> list[Write]:
        """For some of the variables, or all."""
        grads, variables, options = self._grads, self._variables, self._options
        if positions is not None and len(positions) < len(grads):
            grads, variables = [grads[i] for i in positions], [variables[i] for i in positions]
            options = options.at(positions)
        return self._optimizer._apply_rules(self._lr, grads, variables, options)

    def _scale_and_clip(self, scale: Scalar | None, squares: tf.Tensor | None) -> Options:
        by_norm = {"clipnorm": clipping.scale_each, "global_clipnorm": clipping.scale_all}
        for name, clip in by_norm.items():
            limit = self._optimizer._option(name)
            if limit and limit > 0:
                factor = 1.0 if scale is None else scale
                if squares is None:
                    squares = clipping.squared_norms(self._grads, self._variables, factor)
                return Options(grad_scale=clip(squares, limit, factor))
        limit = self._optimizer._option("clipvalue")
        return Options(grad_scale=scale, clip_value=unwrap(limit) if limit and limit > 0 else None)
