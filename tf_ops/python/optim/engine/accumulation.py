"""`gradient_accumulation_steps`."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import tensorflow as tf

from tf_ops.python.compat import private_keras, private_tf
from tf_ops.python.optim import step
from tf_ops.python.optim.engine import averaging
from tf_ops.python.optim.engine.constraints import constrain
from tf_ops.python.optim.engine.pending_rows import PendingRows, has_nonzero, nonzero_rows
from tf_ops.python.optim.engine.update import PreparedUpdate
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.runtime import gradients
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.types import Gradient, Scalar, Write

if TYPE_CHECKING:
    from tf_ops.python.optim.keras3.base import FusedKeras3


def accumulate(
    optimizer: "FusedKeras3",
    grads: list[Gradient],
    variables: list[tf.Variable],
    scale: Scalar | None,
) -> list[Write]:
    """Adds the gradients to the sums and, on every n-th call, takes a step with their means."""
    call = private_keras.calls(optimizer).value + 0
    tables = [
        _Table(optimizer, var, grad, call)
        for var, grad in zip(variables, grads, strict=True)
        if gradients.is_sparse(grad) and optimizer._skips_absent_rows(var)
    ]
    add = Rule("add").lazy()
    pairs = zip(_sums(optimizer, variables), grads, strict=True)
    writes = step.apply(
        [Update(add, total, grad) for total, grad in pairs], Options(grad_scale=scale)
    )

    def wait() -> None:
        averaging.advance(optimizer, optimizer._built_variables())
        constrain(optimizer, variables, [None] * len(variables))
        for table in tables:
            table.remember()

    with tf.control_dependencies(writes):
        is_due = tf.equal((call + 1) % optimizer.gradient_accumulation_steps, 0)
        tf.cond(is_due, lambda: _update(optimizer, variables, tables), wait)
    return writes


class _Table:
    """A variable of which only the rows in use take a step. `ids` are this call's."""

    def __init__(
        self,
        optimizer: "FusedKeras3",
        var: tf.Variable,
        grad: Gradient | None,
        call: tf.Tensor | None,
    ) -> None:
        self.var, self._call, self._pending = var, call, None
        self._total = local_values(optimizer._slot(var, "gradient_accumulator"))[0]
        if grad is not None and PendingRows.is_possible():
            cache = optimizer._private.pending_rows
            if id(var) not in cache:
                cache[id(var)] = PendingRows(self._total)
            self._pending = cache[id(var)]
        self.ids = tf.zeros([0], tf.int64)
        if grad is not None:
            self.ids = tf.cast(tf.reshape(local_values(grad)[0].indices, [-1]), tf.int64)
        if self._pending is not None:
            self._pending.check(call)

    def sums(self) -> tf.IndexedSlices:
        if private_tf.in_xla():  # Its tf.unique adds a 0 to a vector of dynamic size.
            return self._every_row()
        earlier = nonzero_rows(self._total) if self._pending is None else self._pending.read()
        ids = tf.unique(tf.concat([earlier, self.ids], 0)).y
        return tf.IndexedSlices(tf.gather(self._total, ids), ids)

    def _every_row(self) -> tf.IndexedSlices:
        """Those that are not in use get the index -1, which XLA skips."""
        total = tf.convert_to_tensor(self._total)
        rows = tf.shape(total, tf.int64)[0]
        named = tf.math.unsorted_segment_sum(tf.ones_like(self.ids), self.ids, rows) > 0
        in_use = named | has_nonzero(total, list(range(1, total.shape.rank)))
        return tf.IndexedSlices(total, tf.where(in_use, tf.range(rows), -1))

    def remember(self) -> None:
        if self._pending is not None:
            self._pending.add(self.ids, self._call)

    def forget(self) -> None:
        if self._pending is not None:
            self._pending.clear(self._call)


def _sums(optimizer: "FusedKeras3", variables: list[tf.Variable]) -> list[tf.Variable]:
    return [optimizer._slot(var, "gradient_accumulator") for var in variables]


def _update(optimizer: "FusedKeras3", present: list[tf.Variable], tables: list[_Table]) -> None:
    """A variable without a gradient in this call steps too if an earlier call gave it one.

    Its sum shows that by not being zero, so there is no state beyond stock's.
    """
    waiting = [
        var
        for var in optimizer._built_variables(but=present)
        if var.dtype.is_floating
        and not getattr(optimizer._keras_variable(var), "overwrite_with_gradient", False)
    ]
    lazy = [var for var in waiting if optimizer._is_lazy(var) and var.shape.rank >= 1]
    by_rows = [*tables, *(_Table(optimizer, var, None, None) for var in lazy)]
    slices = {id(table.var): table.sums() for table in by_rows}
    variables = present + waiting
    sums = _sums(optimizer, variables)
    grads = [slices.get(id(var), total) for var, total in zip(variables, sums, strict=True)]
    has_sums = [has_nonzero(gradients.values_of(local_values(g)[0])) for g in grads[len(present) :]]
    scale, counts = 1 / optimizer.gradient_accumulation_steps, [True] * len(present) + has_sums
    update = PreparedUpdate(optimizer, grads, variables, scale, counts=counts)

    def run(positions: Sequence[int]) -> list[Write]:
        writes = update.run(positions)
        constrain(optimizer, [variables[i] for i in positions], [grads[i] for i in positions])
        return writes

    def run_one(position: int) -> None:
        run([position])

    writes = run(range(len(present)))
    for i, var in enumerate(waiting, len(present)):
        tf.cond(
            counts[i],
            functools.partial(run_one, i),
            functools.partial(averaging.advance, optimizer, [var]),
        )
    averaging.advance(optimizer, optimizer._built_variables(but=variables))
    with tf.control_dependencies(writes):  # Or the sums would be copied, being still in use.
        _clear(optimizer, slices)
    for table in tables:
        table.forget()


def _clear(optimizer: "FusedKeras3", slices: dict[int, tf.IndexedSlices]) -> None:
    zero, updates = Rule("zero").lazy(), []
    for var in optimizer._built_variables():
        total = optimizer._slot(var, "gradient_accumulator")
        if total.dtype.is_floating:
            updates.append(Update(zero, total, slices.get(id(var))))
        else:
            total.assign(tf.zeros_like(total))
    step.apply(updates)
