"""The constraints of Keras's variables, which hold after each update."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.compat.overrides import package_of
from tf_ops.python.optim import step
from tf_ops.python.optim.engine import penalty, rows, turns
from tf_ops.python.optim.engine.call import Call
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.runtime import devices, gradients, keyed, warn
from tf_ops.python.runtime.distribute import by_device, local_values
from tf_ops.python.runtime.types import Gradient, Variables


def constrain(call: Call, variables: Variables, grads: Sequence[Gradient | None]) -> None:
    """Of a lazy variable with a sparse gradient, only the rows that changed are constrained.

    A gradient of None stands for a call that only accumulated, and so changed no row.
    """
    for var, grad in zip(variables, grads, strict=True):
        constraint = keyed.constraint_of(call.roster.as_given(var))
        if constraint is None:
            continue
        if call.is_lazy(var) and grad is None:
            continue
        if call.is_lazy(var) and gradients.is_sparse(grad):
            if _is_rowwise(constraint, var.shape.rank):
                group, settings = call.roster.group(var), call.settings
                has_turns = turns.are_taken(
                    settings, group, var, bool(group.l2) or penalty.has_l2(grad)
                )
                _constrain_rows(constraint, var, grad, settings.steps if has_turns else None)
                continue
            warn.once(
                call.roster,
                f"The constraint of {var.name} may couple its rows, so it visits the whole table "
                "in every step, in spite of `lazy=True`. NonNeg, and MaxNorm, MinMaxNorm and "
                "UnitNorm with `axis=1`, visit only the rows in use.",
            )
        for copy in local_values(var):
            copy.assign(private_tf.call_users_code(constraint, copy))


def _is_rowwise(constraint: object, rank: int | None) -> bool:
    """For the classes of either Keras. A subclass might do anything."""
    is_stock = package_of(type(constraint)) in ("keras", "tf_keras")
    name = type(constraint).__name__ if is_stock else None
    if name == "NonNeg":
        return True
    if name not in ("MaxNorm", "MinMaxNorm", "UnitNorm") or not rank:
        return False
    axes = constraint.axis  # type: ignore[attr-defined]
    return axes is not None and all(axis % rank != 0 for axis in tf.nest.flatten(axes))


def _constrain_rows(
    constraint: Callable[[tf.Tensor], tf.Tensor],
    var: tf.Variable,
    grad: Gradient,
    turn: tf.Tensor | None,
) -> None:
    """With our ops, since stock's gather and scatter would make every later read copy the table."""
    assign = Rule("assign").lazy()
    for copy, (slices,) in by_device(var, grad):
        with tf.device(copy.device):
            ids = tf.reshape(slices.indices, [-1])
            if turn is not None:
                ids = tf.concat([tf.cast(ids, tf.int64), turns.rows_in_turn(copy, turn)], 0)
            if private_tf.in_xla():  # There they do no harm, and tf.unique may add a row.
                values = tf.cast(constraint(tf.gather(copy, ids)), var.dtype)
                copy.scatter_update(tf.IndexedSlices(values, ids))
                continue
            _, ids = devices.padded(tf.constant(0.0), tf.unique(ids).y, copy.device)
            values = tf.cast(constraint(rows.read(copy, ids)), var.dtype)
            step.apply([Update(assign, copy, tf.IndexedSlices(values, ids))])
