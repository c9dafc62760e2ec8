"""One update: scaling, clipping, decay, the rule and the average, in one pass."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

import tensorflow as tf

from tf_ops.python.optim import clipping
from tf_ops.python.optim.keras3 import averaging, rounding
from tf_ops.python.optim.keras3.groups import Group
from tf_ops.python.optim.keras3.variables import unwrap
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.step import checked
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
            | averaging.options(optimizer)
            | rounding.options_for(optimizer, variables)
        )
        optimizer._begin_update()

    def run(self, positions: Sequence[int] | None = None) -> list[Write]:
        """For some of the variables, or all. Their constraints are the caller's."""
        groups: dict[Group, list[int]] = defaultdict(list)
        for i in range(len(self._grads)) if positions is None else positions:
            groups[self._optimizer._group(self._variables[i])].append(i)
        everyone = [i for members in groups.values() for i in members]
        with checked(*self._chosen(everyone)) if len(groups) > 1 else nullcontext():
            return [write for members in groups.values() for write in self._run_group(members)]

    def _chosen(self, positions: list[int]) -> tuple[list[Gradient], list[tf.Variable]]:
        return [self._grads[i] for i in positions], [self._variables[i] for i in positions]

    def _run_group(self, members: list[int]) -> list[Write]:
        options = self._options if len(members) == len(self._grads) else self._options.at(members)
        return self._optimizer._apply_group(self._lr, *self._chosen(members), options)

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
