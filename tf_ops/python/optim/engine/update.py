"""One update: scaling, clipping, decay, the rule and the average, in one pass."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext

import tensorflow as tf

from tf_ops.python.optim.engine.algorithm import Fused, Step
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.keras import rounding
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.step import checked
from tf_ops.python.runtime.types import Gradient, Scalar, Write


class PreparedUpdate:
    """All that the variables of an update share is computed here, before any of them is written.

    Args:
        scale: What to multiply the gradients by, or None.
        squares: The squared norms of the scaled gradients, if the caller has them.
        counts: For each variable, whether it will take a step. By default all will.
    """

    def __init__(
        self,
        optimizer: Fused,
        grads: list[Gradient],
        variables: list[tf.Variable],
        scale: Scalar | None,
        squares: tf.Tensor | None = None,
        counts: Sequence[tf.Tensor | bool] | None = None,
    ) -> None:
        self.counts = counts or [True] * len(grads)
        self._optimizer, self._grads, self._variables = optimizer, grads, variables
        self._lr = optimizer._scheduled(unwrap(optimizer.learning_rate))
        self._options = (
            optimizer._scale_and_clip(grads, variables, scale, squares)
            | optimizer._averaging()
            | rounding.options_for(optimizer, variables)
        )
        optimizer._begin_update(self)

    def run(self, positions: Sequence[int] | None = None) -> list[Write]:
        """For some of the variables, or all. Their constraints are the caller's."""
        groups = self.groups(positions)
        everyone = [i for members in groups for i in members]
        with checked(*self._chosen(everyone)) if len(groups) > 1 else nullcontext():
            return [
                write
                for members in groups
                for write in self._optimizer._apply_rules(*self.part(members))
            ]

    def groups(self, positions: Sequence[int] | None = None) -> list[list[int]]:
        """The positions in each group."""
        groups: dict[Group, list[int]] = defaultdict(list)
        for i in range(len(self._grads)) if positions is None else positions:
            groups[self._optimizer._group(self._variables[i])].append(i)
        return list(groups.values())

    def part(self, members: list[int]) -> tuple[Step, list[Gradient], Options]:
        """That of one group."""
        grads, variables = self._chosen(members)
        options = self._options if len(members) == len(self._grads) else self._options.at(members)
        step, options = self._optimizer._group_step(self._lr, variables, options)
        return step, grads, options

    def _chosen(self, positions: list[int]) -> tuple[list[Gradient], list[tf.Variable]]:
        return [self._grads[i] for i in positions], [self._variables[i] for i in positions]
