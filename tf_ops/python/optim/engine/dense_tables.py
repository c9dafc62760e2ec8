"""The warning that `lazy=True` gains nothing for a table, since its gradient is dense."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import tensorflow as tf

from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.runtime import gradients, warn
from tf_ops.python.runtime.types import Gradient

if TYPE_CHECKING:
    from tf_ops.python.optim.engine.algorithm import Fused


def warn_if_lazy(
    optimizer: "Fused", grads: Sequence[Gradient], variables: Sequence[AnyVariable]
) -> None:
    if not optimizer.lazy and not optimizer._private.grouping.groups:
        return
    lazy = [
        (grad, var) for grad, var in zip(grads, variables, strict=True) if optimizer._is_lazy(var)
    ]
    dense = [
        (grad, var)
        for grad, var in lazy
        if not gradients.is_sparse(grad) and (tf.TensorShape(var.shape).rank or 0) >= 2
    ]
    tables = [
        var
        for grad, var in dense
        if "embedding" in var.name or optimizer._group(var).lazy or _came_from_slices(grad)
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
            optimizer,
            f"The gradient of {names} is dense, so `lazy=True` gains nothing: every row is "
            "updated. The usual causes are a product with one-hot ids in place of a lookup, tied "
            "weights and a regularizer. In place of an L2 regularizer, give the table a `Group` "
            "with `l2`; or use `weight_decay` with `lazy=True`.",
        )


def _came_from_slices(grad: Gradient, depth: int = 4) -> bool:
    """In a graph: whether slices were made dense, to be added to another gradient."""
    if not tf.is_symbolic_tensor(grad) or depth == 0:
        return False
    if grad.op.type in ("AddN", "AddV2", "Cast", "Identity"):
        return any(_came_from_slices(each, depth - 1) for each in grad.op.inputs)
    return grad.op.type == "UnsortedSegmentSum"
