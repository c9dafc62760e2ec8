"""The step of a table that is keyed by raw ids: rows that have a new id start anew before it."""

import contextlib
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tf_ops.python.optim.engine import penalty, rows, turns
from tf_ops.python.optim.engine.accumulation import Accumulation
from tf_ops.python.optim.engine.call import Call
from tf_ops.python.optim.engine.slots import SlotTable, Start
from tf_ops.python.runtime import gradients, keyed
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.types import Gradient, Variables, Write


class NewIds:
    """For one call of an optimizer.

    Args:
        wrappers: The slots of the wrappers around the optimizer.
    """

    def __init__(
        self,
        call: Call,
        wrappers: Sequence[SlotTable],
        grads: Sequence[Gradient],
        variables: Variables,
    ) -> None:
        self._call, self._wrappers = call, wrappers
        self._grads = {id(var): grad for var, grad in zip(variables, grads, strict=True)}
        self._tables = keyed.tables_of(variables)
        for table in self._tables:
            table.why_not_reset = rows.why_not_resettable(call, table.shards[0])
            if table.why_not_reset:
                table.why_not_reset = f"This one cannot, since {table.why_not_reset}."
                if table.reuses_rows:
                    raise keyed.refusal(table.name, table.why_not_reset)

    @contextlib.contextmanager
    def around_update(self, accumulation: Accumulation) -> Iterator[list[Write]]:
        """The caller adds the update's writes to the list.

        The reset need not wait for the gradients, as no lookup sees what it changes. The tables
        hear last that it is done, so after a failure they ask for it again.
        """
        writes: list[Write] = []
        stamp = [tf.identity(self._call.settings.calls)] if self._tables else []
        found = [table.new_rows(stamp) for table in self._tables]
        for part in (part for _, own in found for part in own):
            with accumulation.forgetting(self._call, part.shard, part.rows):
                writes += self._reset(part)
        yield writes
        with tf.control_dependencies(writes):
            for table, (reset, _) in zip(self._tables, found, strict=True):
                self._report(table, reset, stamp)

    def _reset(self, part: keyed.NewRows) -> list[Write]:
        """Averages start at the weights that the rows have once the first vectors are in."""
        var, writes = part.shard, part.write_vectors()
        firsts = [pair for each in (self._call.slots, *self._wrappers) for pair in each.firsts(var)]
        averages = [array for array, first in firsts if isinstance(first, Start)]
        if averages:
            with tf.control_dependencies(writes):
                weights = tf.IndexedSlices(rows.read(local_values(var)[0], part.rows), part.rows)
            writes += rows.write([(array, weights) for array in averages])
        for array, first in firsts:
            writes += [] if isinstance(first, Start) else rows.fill(array, part.rows, first)
        return writes

    def _report(self, table: keyed.Keyed, reset: tf.Tensor, stamp: list[tf.Tensor]) -> None:
        pairs = [(shard, self._grads.get(id(shard))) for shard in table.shards]
        changed = [
            gradients.split(local_values(grad)[0])[1] if grad is not None else None
            for _, grad in pairs
        ]
        sweeps = any(self._sweeps(shard, grad) for shard, grad in pairs if grad is not None)
        table.end_step(
            reset, changed, stamp, sweeps, (self._call.settings.accumulation_steps or 1) - 1
        )

    def _sweeps(self, var: tf.Variable, grad: Gradient) -> bool:
        """Whether rows outside the batch may change, in this step or when averages are put in."""
        call, group = self._call, self._call.roster.group(var)
        has_l2 = bool(group.l2) or penalty.has_l2(grad)
        return (
            not gradients.is_sparse(grad)
            or not call.skips_absent_rows(var, has_l2)
            or turns.are_taken(call.settings, group, var, has_l2)
            or bool(self._wrappers)
            or any(isinstance(slot.first, Start) for slot, _ in call.slots.of(var))
            or keyed.constraint_of(call.roster.as_given(var)) is not None
        )
