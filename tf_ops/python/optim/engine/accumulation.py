"""`gradient_accumulation_steps`: an update on the mean gradient of a round of calls."""

import functools
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.optim import step
from tf_ops.python.optim.engine import averaging, penalty
from tf_ops.python.optim.engine.call import Call
from tf_ops.python.optim.engine.constraints import constrain
from tf_ops.python.optim.engine.pending_rows import PendingRows, has_nonzero, nonzero_rows
from tf_ops.python.optim.engine.slots import ACCUMULATOR
from tf_ops.python.optim.engine.update import PreparedUpdate
from tf_ops.python.optim.options import Options
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.step import Update
from tf_ops.python.runtime import gradients
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.types import Gradient, Scalar, Write


class Accumulation:
    """It remembers which rows of each table the open round has used."""

    def __init__(self) -> None:
        self._pending: dict[Hashable, PendingRows] = {}

    def add(
        self, call: Call, grads: list[Gradient], variables: list[tf.Variable], scale: Scalar | None
    ) -> list[Write]:
        """Adds the gradients to the sums. The round's last call takes a step with their means."""
        number = call.settings.calls + 0
        tables = [
            _Table(var, _sum(call, var), grad, self._rows(call, var), _in_a_sum(call, scale))
            for var, grad in zip(variables, grads, strict=True)
            if gradients.is_sparse(grad) and call.skips_absent_rows(var, penalty.has_l2(grad))
        ]
        lists = [(table.pending, table.ids) for table in tables if table.pending]
        for pending, _ in lists:
            pending.check(number)
        add, pairs = Rule("add").lazy(), zip(variables, grads, strict=True)
        updates = [Update(add, _sum(call, var), grad) for var, grad in pairs]
        writes = step.apply(updates, Options(grad_scale=scale))
        for var, grad in zip(variables, grads, strict=True):
            if penalty.has_l2(grad) and not call.is_lazy(var):
                factor = Options(grad_scale=2 * grad.l2 * (1 if scale is None else scale))
                writes += step.apply([Update(add, _sum(call, var), var.read_value())], factor)

        def wait() -> None:
            averaging.advance(call, call.roster.variables())
            constrain(call, variables, [None] * len(variables))
            for pending, ids in lists:
                pending.add(ids, number + 1)

        def update() -> None:
            _update(call, variables, tables)
            for pending, _ in lists:
                pending.clear(number + 1)

        with tf.control_dependencies(writes):
            tf.cond(tf.equal((number + 1) % call.settings.accumulation_steps, 0), update, wait)
        return writes

    def forgetting(
        self, call: Call, var: tf.Variable, ids: tf.Tensor
    ) -> AbstractContextManager[None]:
        """For code that sets the sums of these rows to zero. Then the round has not used them."""
        has_list = call.settings.accumulation_steps and call.skips_absent_rows(var)
        pending = self._rows(call, var) if has_list else None
        return pending.removing(ids, call.settings.calls) if pending else nullcontext()

    def forget_all(self) -> None:
        for pending in self._pending.values():
            pending.forget()

    def _rows(self, call: Call, var: tf.Variable) -> PendingRows | None:
        if not PendingRows.is_possible():
            return None
        if var.ref() not in self._pending:
            self._pending[var.ref()] = PendingRows(_sum(call, var))
        return self._pending[var.ref()]


class _Table:
    """A variable of which only the rows in use take a step. `ids` are those of this call.

    An L2 penalty is not accumulated for it. That of the last call counts `weight` times instead.
    """

    def __init__(
        self,
        var: tf.Variable,
        total: tf.Variable,
        grad: Gradient | None = None,
        pending: PendingRows | None = None,
        weight: Scalar = 1,
    ) -> None:
        self._grad, self._weight = grad, weight
        self.var, self.pending, self._total = var, pending, local_values(total)[0]
        ids = [] if grad is None else local_values(grad)[0].indices
        self.ids = tf.cast(tf.reshape(ids, [-1]), tf.int64)

    def sums(self) -> tf.IndexedSlices:
        # XLA's tf.unique adds a 0 to a vector of dynamic size.
        sums, last = self._every_row() if private_tf.in_xla() else self._rows_in_use(), self._grad
        if not penalty.has_l2(last):
            return sums
        return penalty.PenalizedSlices(sums, last.l2 * self._weight, last.squares)

    def _rows_in_use(self) -> tf.IndexedSlices:
        earlier = self.pending.read() if self.pending else nonzero_rows(self._total)
        ids = tf.unique(tf.concat([earlier, self.ids], 0)).y
        return tf.IndexedSlices(tf.gather(self._total, ids), ids)

    def _every_row(self) -> tf.IndexedSlices:
        """Those that are not in use get the index -1, which XLA skips."""
        total = tf.convert_to_tensor(self._total)
        rows = tf.shape(total, tf.int64)[0]
        named = tf.math.unsorted_segment_sum(tf.ones_like(self.ids), self.ids, rows) > 0
        in_use = named | has_nonzero(total, list(range(1, total.shape.rank)))
        return tf.IndexedSlices(total, tf.where(in_use, tf.range(rows), -1))


def _in_a_sum(call: Call, scale: Scalar | None) -> Scalar:
    """What a term of a gradient comes to, if each call of a round adds it."""
    return (call.settings.accumulation_steps or 1) * (1 if scale is None else scale)


def _sum(call: Call, var: tf.Variable) -> tf.Variable:
    return call.slots.get(var, ACCUMULATOR.name)


def _update(call: Call, present: list[tf.Variable], tables: list[_Table]) -> None:
    """A variable without a gradient in this call steps too if an earlier call gave it one.

    Its sum shows that by not being zero, so there is no state beyond stock's.
    """
    waiting = [
        var
        for var in call.roster.variables(but=present)
        if var.dtype.is_floating
        and not getattr(call.roster.as_given(var), "overwrite_with_gradient", False)
    ]
    lazy = [_Table(var, _sum(call, var)) for var in waiting if call.is_lazy(var) and var.shape.rank]
    slices = {id(table.var): table.sums() for table in (*tables, *lazy)}
    variables = present + waiting
    grads = [slices.get(id(var), _sum(call, var)) for var in variables]
    has_sums = [has_nonzero(gradients.values_of(local_values(g)[0])) for g in grads[len(present) :]]
    scale, counts = 1 / (call.settings.accumulation_steps or 1), [True] * len(present) + has_sums
    update = PreparedUpdate(call, grads, variables, scale, counts=counts)

    def run(positions: Sequence[int]) -> list[Write]:
        writes = update.run(positions)
        constrain(call, [variables[i] for i in positions], [grads[i] for i in positions])
        return writes

    def run_one(position: int) -> None:
        run([position])

    writes = run(range(len(present)))
    for i, var in enumerate(waiting, len(present)):
        idle = functools.partial(averaging.advance, call, [var])
        tf.cond(counts[i], functools.partial(run_one, i), idle)
    averaging.advance(call, call.roster.variables(but=variables))
    with tf.control_dependencies(writes):  # Or the sums would be copied, being still in use.
        _clear(call, slices)


def _clear(call: Call, slices: dict[int, tf.IndexedSlices]) -> None:
    zero, updates = Rule("zero").lazy(), []
    for var in call.roster.variables():
        total = _sum(call, var)
        if total.dtype.is_floating:
            updates.append(Update(zero, total, slices.get(id(var))))
        else:
            total.assign(tf.zeros_like(total))
    step.apply(updates)
