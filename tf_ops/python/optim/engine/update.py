"""One update: scaling, clipping, decay, the rule and the moving average, in one pass."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace

import tensorflow as tf

from tf_ops.python.optim import clipping, step
from tf_ops.python.optim.engine import averaging, penalty, turns
from tf_ops.python.optim.engine.algorithm import Part, Step
from tf_ops.python.optim.engine.call import Call
from tf_ops.python.optim.engine.settings import Settings
from tf_ops.python.optim.options import Options, PerVariable, values_of
from tf_ops.python.runtime import gradients
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Gradient, Scalar, Variables, Write


class PreparedUpdate:
    """All that the variables of an update share is computed here, before any of them is written.

    Args:
        scale: What to multiply the gradients by, or None.
        squares: The squared norms of the scaled gradients, if the caller has them.
        counts: For each variable, whether it will take a step. By default all will.
    """

    def __init__(
        self,
        call: Call,
        grads: list[Gradient],
        variables: list[tf.Variable],
        scale: Scalar | None,
        squares: tf.Tensor | None = None,
        counts: Sequence[tf.Tensor | bool] | None = None,
    ) -> None:
        self._call, self._grads, self._variables = call, grads, variables
        self._counts = counts or [True] * len(grads)
        self._lr = call.scheduled(call.settings.learning_rate)
        self._options = (
            _scale_and_clip(call.settings, grads, variables, scale, squares)
            | averaging.options(call.settings)
            | call.rounding(variables)
        )
        call.start_slots()
        if call.algorithm.begin:
            call.algorithm.begin(map(self._part, self._groups(range(len(grads)))))

    def run(self, positions: Sequence[int]) -> list[Write]:
        """Updates the variables at these positions. Their constraints are the caller's."""
        groups = self._groups(positions)
        with step.checked(*self._chosen(positions)) if len(groups) > 1 else nullcontext():
            return [write for members in groups for write in run_rule(*self._part(members)[:3])]

    def _groups(self, positions: Iterable[int]) -> list[list[int]]:
        """Variables share an op if they have one group, and one kind of penalty."""
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for i in positions:
            grad = self._grads[i]
            kind = isinstance(grad, penalty.SeparatedSlices), penalty.has_l2(grad)
            groups[self._call.roster.group(self._variables[i]), kind].append(i)
        return list(groups.values())

    def _part(self, members: list[int]) -> Part:
        grads, variables = self._chosen(members)
        options = self._options if len(members) == len(self._grads) else self._options.at(members)
        own, options = self._call.group_step(self._lr, variables, options)
        own = replace(own, stands_for_dense=isinstance(grads[0], penalty.SeparatedSlices))
        if penalty.has_l2(grads[0]):  # It is scaled and clipped with the rest of the gradient.
            l2 = tf.stack([grad.l2 for grad in grads])
            l2 *= 1 if options.grad_scale is None else values_of(options.grad_scale)
            clips = options.clip_value is not None
            options |= Options(l2_penalty=PerVariable(l2 + own.group.l2), clip_penalty=clips)
        return Part(own, grads, options, [self._counts[i] for i in members])

    def _chosen(self, positions: Sequence[int]) -> tuple[list[Gradient], list[tf.Variable]]:
        return [self._grads[i] for i in positions], [self._variables[i] for i in positions]


def run_rule(own: Step, grads: list[Gradient], options: Options) -> list[Write]:
    if own.algorithm.apply:
        return own.algorithm.apply(own, grads, options)
    return step.apply(*turns.take(own, own.updates(grads, options), options))


def _scale_and_clip(
    settings: Settings,
    grads: list[Gradient],
    variables: Variables,
    scale: Scalar | None,
    squares: tf.Tensor | None,
) -> Options:
    """Keras 2 clips slices as they come, and Keras 3 once their repeats are summed."""
    if settings.clip is None:
        return Options(grad_scale=scale)
    kind, limit = settings.clip
    as_they_come = [
        settings.keras_version == 2
        and gradients.is_sparse(grad)
        and not isinstance(grad, penalty.SeparatedSlices)
        for grad in grads
    ]
    if kind == "clipvalue":
        if not any(as_they_come):  # The front end has clipped those.
            return Options(scale, limit)
        return Options(
            scale, PerVariable(tf.where(as_they_come, float64(math.inf), float64(limit)))
        )
    factor = 1.0 if scale is None else scale
    if squares is None:
        pairs = zip(grads, as_they_come, strict=True)
        measured = [local_values(grad)[0].values if raw else grad for grad, raw in pairs]
        squares = clipping.squared_norms(measured, variables, factor)
    squares = penalty.with_penalties(squares, grads, variables, factor)
    by_norm = clipping.scale_each if kind == "clipnorm" else clipping.scale_all
    return Options(grad_scale=by_norm(squares, limit, factor))
