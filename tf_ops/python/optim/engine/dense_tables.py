"""The warning that `lazy=True` gains nothing for a table, since its gradient is dense."""

import math
from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python.optim.engine.call import Call
from tf_ops.python.runtime import gradients, warn
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.types import Gradient, Variables


def warn_if_lazy(call: Call, grads: Sequence[Gradient], variables: Variables) -> None:
    if not call.settings.lazy and not call.roster.grouping.groups:
        return
    pairs = zip(grads, map(call.roster.as_given, variables), strict=True)
    lazy = [(local_values(grad)[0], var) for grad, var in pairs if call.is_lazy(var)]
    dense = [
        (grad, var)
        for grad, var in lazy
        if not gradients.is_sparse(grad) and (tf.TensorShape(var.shape).rank or 0) >= 2
    ]
    tables = [
        var
        for grad, var in dense
        if "embedding" in var.name or call.roster.group(var).lazy or _came_from_slices(grad)
    ]
    if dense and not tables and not any(gradients.is_sparse(grad) for grad, _ in lazy):
        tables = [
            max(
                (var for _, var in dense),
                key=lambda var: math.prod(size or 1 for size in var.shape),
            )
        ]
    if tables:
        names = ", ".join(getattr(var, "path", var.name) for var in tables)
        warn.once(
            call.roster,
            f"The gradient of {names} is dense, so `lazy=True` gains nothing: every row is "
            "updated. The usual causes are a product with one-hot ids in place of a lookup, tied "
            "weights and a regularizer. `tf_ops.accelerate` moves an L2 regularizer into the "
            "update. Or use a `Group` with `l2`, or `weight_decay` with `lazy=True`.",
        )


def _came_from_slices(grad: Gradient, depth: int = 4) -> bool:
    """In a graph: whether slices were made dense, to be added to another gradient."""
    if not tf.is_symbolic_tensor(grad) or depth == 0:
        return False
    if grad.op.type in ("AddN", "AddV2", "Cast", "Identity"):
        return any(_came_from_slices(each, depth - 1) for each in grad.op.inputs)
    return grad.op.type == "UnsortedSegmentSum"
