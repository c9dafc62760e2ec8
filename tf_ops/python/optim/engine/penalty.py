"""A table's L2 penalty, which moves from the table's gradient into the update.

A penalty makes a table's gradient dense. `Penalty.value` gives that same dense gradient, but marks
its own term of it. An optimizer that receives the sum unchanged takes it apart again, and hands the
slices and the penalty's factor to the update op. Then nothing uses the dense gradient, and the
graph does not compute it. Any other use of it gets the whole gradient, so a penalty is never lost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeGuard

import tensorflow as tf

from tf_ops.python.compat import private_tf, private_tf_calls
from tf_ops.python.optim import step
from tf_ops.python.optim.options import NO_OPTIONS, Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Gradient, Scalar

_MARK = "tf_ops_penalty"
_ALWAYS_SUMMED = 1 << 18  # Weights. To sample so few would save nothing.
_FEWEST_SAMPLED, _WIDEST_STRIDE = 1024, 255  # Rows.


@dataclass
class Penalty:
    """`l2 * sum(var**2)`, in a graph.

    Attributes:
        is_unseen: Whether a gradient was taken that no optimizer of ours has seen unchanged.
        taken_apart: The dense gradients that an optimizer has no use for.
    """

    var: tf.Variable
    l2: float
    is_unseen: bool = False
    taken_apart: list[tf.Tensor] = field(default_factory=list)

    def is_computed_densely(self) -> bool:
        """Once the step is traced: whether it needs a dense gradient that it might have spared."""
        return self.is_unseen or any(map(_is_used, self.taken_apart))

    def value(self, steps: tf.Tensor | None = None) -> tf.Tensor:
        """Given the step's number, that of a large table is estimated from a sample of its rows."""
        given = private_tf.captured(private_tf.watched_handle(self.var))
        weights = private_tf_calls.read_if_needed(given)

        def with_gradient(handle: tf.Tensor) -> tuple[tf.Tensor, object]:
            squares = self._squares(steps) if self.l2 else float64(0.0)

            def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
                factor = self.l2 * upstream
                dense = 2 * factor * weights
                setattr(dense, _MARK, _Term(self, handle, float64(factor), squares))
                self.is_unseen = True
                return [dense]

            return tf.cast(self.l2 * squares, weights.dtype), gradient

        return private_tf.call_with_gradient(with_gradient, given)

    def _squares(self, steps: tf.Tensor | None) -> tf.Tensor:
        """The sample is of evenly spaced rows, from a start that moves on with each step."""
        if steps is None or self.var.shape.num_elements() <= _ALWAYS_SUMMED:
            return _sums(self.var)[0]
        rows, width = self.var.shape
        stride = min(max(rows // _FEWEST_SAMPLED, 1), _WIDEST_STRIDE)
        start = tf.cast(steps, tf.int64) % stride
        if private_tf.in_xla():  # It needs a fixed size, and skips an id beyond the table.
            ids = start + tf.range(0, rows, stride, tf.int64)
        else:
            ids = tf.range(start, rows, stride)
        sample = tf.IndexedSlices(tf.zeros([tf.size(ids), width], self.var.dtype), ids)
        return _sums(self.var, sample)[0] * stride


class _Term(NamedTuple):
    """The mark on `2 * factor * var`."""

    penalty: Penalty
    handle: tf.Tensor
    factor: tf.Tensor
    squares: tf.Tensor


class SeparatedSlices(tf.IndexedSlices):
    """They stand for the dense gradient that they were taken out of."""


class PenalizedSlices(SeparatedSlices):
    """That gradient is their sum, plus `2 * l2 * var`.

    Attributes:
        l2: In float64.
        squares: The sum of the squares of the variable.
    """

    def __init__(self, slices: tf.IndexedSlices, l2: tf.Tensor, squares: tf.Tensor) -> None:
        super().__init__(slices.values, slices.indices)
        self.l2, self.squares = l2, squares


def has_l2(grad: Gradient | None) -> TypeGuard[PenalizedSlices]:
    return isinstance(grad, PenalizedSlices)


def separated(grad: Gradient, var: tf.Variable, is_wanted: bool) -> Gradient:
    """`SeparatedSlices`, if the gradient is a sum of slices and penalties. Otherwise it itself."""
    if not tf.is_symbolic_tensor(grad) or grad.graph is not tf.compat.v1.get_default_graph():
        return grad
    addends = list(_addends(grad))
    terms: list[_Term] = [getattr(each, _MARK) for each in addends if hasattr(each, _MARK)]
    # The update reads the weights later than the gradient did.
    if not terms or any(t.penalty.var is not var or private_tf.is_written(t.handle) for t in terms):
        return grad
    for term in terms:
        term.penalty.is_unseen = False
    others = [each.op for each in addends if not hasattr(each, _MARK)]
    if not is_wanted or any(op.type != "UnsortedSegmentSum" for op in others):
        return grad
    terms[0].penalty.taken_apart.append(grad)
    row = var.shape[1:].as_list()
    values = [tf.reshape(op.inputs[0], [-1, *row]) for op in others]
    ids = [tf.cast(tf.reshape(op.inputs[1], [-1]), tf.int64) for op in others]
    slices = SeparatedSlices(
        tf.concat(values or [tf.zeros([0, *row], var.dtype)], 0),
        tf.concat(ids or [tf.zeros([0], tf.int64)], 0),
    )
    terms = [term for term in terms if term.penalty.l2]
    if not terms:
        return slices
    return PenalizedSlices(slices, tf.add_n([term.factor for term in terms]), terms[0].squares)


def _addends(tensor: tf.Tensor) -> Iterator[tf.Tensor]:
    if tensor.op.type not in ("AddN", "Identity"):
        yield tensor
        return
    for each in tensor.op.inputs:
        yield from _addends(each)


def _is_used(tensor: tf.Tensor) -> bool:
    return any(op.type != "Identity" or _is_used(op.outputs[0]) for op in tensor.consumers())


def with_penalties(
    squares: tf.Tensor, grads: Sequence[Gradient], variables: Sequence[tf.Variable], scale: Scalar
) -> tf.Tensor:
    """The squared norms of `scale * grad`, given those of the slices alone."""
    found = {}
    for i, (grad, var) in enumerate(zip(grads, variables, strict=True)):
        if has_l2(grad):
            l2 = grad.l2 * scale
            of_weights, of_gradient = _sums(var, grad, Options(grad_scale=scale, l2_penalty=l2))
            found[i] = of_gradient + (2 * l2) ** 2 * tf.maximum(grad.squares - of_weights, 0)
    if not found:
        return squares
    return tf.tensor_scatter_nd_update(squares, [[i] for i in found], list(found.values()))


def _sums(
    var: tf.Variable, slices: tf.IndexedSlices | None = None, options: Options = NO_OPTIONS
) -> list[tf.Tensor]:
    """Of the squares of the weights and of the gradient, in the rows of the slices or in all."""
    return tf.unstack(step.measure([step.Update(Rule("squares").lazy(), var, slices)], options)[0])
