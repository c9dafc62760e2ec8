"""The engine: what takes the step for a Keras optimizer."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import tensorflow as tf

from tf_ops.python.optim import step
from tf_ops.python.optim.engine import averaging, dense_tables, rows
from tf_ops.python.optim.engine.accumulation import Accumulation
from tf_ops.python.optim.engine.algorithm import Algorithm
from tf_ops.python.optim.engine.call import Call
from tf_ops.python.optim.engine.constraints import constrain
from tf_ops.python.optim.engine.fresh_averages import FreshAverages
from tf_ops.python.optim.engine.new_ids import NewIds
from tf_ops.python.optim.engine.roster import Roster
from tf_ops.python.optim.engine.settings import Settings
from tf_ops.python.optim.engine.slots import ACCUMULATOR, AVERAGE, Slot, SlotTable, Start
from tf_ops.python.optim.engine.update import PreparedUpdate, run_rule
from tf_ops.python.optim.engine.variables import AnyVariable, unwrap
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime import distribute
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Gradient, Scalar, TensorLike, Variables


@dataclass(frozen=True)
class Memory:
    """What an engine keeps between calls.

    Keras and tf.train.Checkpoint do not look inside it, so saved state is the same as stock's.

    Attributes:
        unlisted: Variables of state that are not among the optimizer's `variables`.
        wrappers: The slots of the optimizers that have stepped this one.
    """

    roster: Roster
    slots: SlotTable = field(default_factory=SlotTable)
    accumulation: Accumulation = field(default_factory=Accumulation)
    fresh_averages: FreshAverages = field(default_factory=FreshAverages)
    unlisted: list[tf.Variable] = field(default_factory=list)
    wrappers: list[SlotTable] = field(default_factory=list)


class Engine:
    """An optimizer keeps only the `Memory`, so that nothing in it refers back to the optimizer.

    Attributes:
        algorithm: Asks the optimizer what it computes.
        settings: Asks it for its options as they are now.
    """

    def __init__(
        self, algorithm: Callable[[], Algorithm], settings: Callable[[], Settings], memory: Memory
    ) -> None:
        self.algorithm, self.settings = algorithm, settings
        self.roster, self.slots, self.unlisted = memory.roster, memory.slots, memory.unlisted
        self.accumulation, self.fresh_averages = memory.accumulation, memory.fresh_averages
        self._wrappers = memory.wrappers

    def note_wrapper(self, slots: SlotTable) -> None:
        if slots not in self._wrappers:
            self._wrappers.append(slots)

    def call(self) -> Call:
        return Call(self.algorithm(), self.settings(), self.roster, self.slots)

    def slots_to_build(self) -> list[Slot]:
        slots = {slot.name: slot for slot in self.algorithm().slots.values()}
        return [slots[name] for name in self.slots.order or slots]

    def slot_named(self, name: str) -> Slot:
        known = (AVERAGE, ACCUMULATOR, *self.algorithm().slots.values())
        return next((slot for slot in known if slot.name == name), Slot(name, first=None))

    def add_slot(
        self, variable: AnyVariable, slot: Slot, array: AnyVariable, first: float | None = None
    ) -> None:
        """`first` is the slot's first value as Keras has rounded it, if that is known."""
        if self.slots.has(unwrap(variable), slot.name):  # A subclass's, with a name that we use.
            slot = Slot(f"{slot.name} {id(array)}", first=None)
        elif first is not None:
            slot = replace(slot, first=first)
        self.slots.add(unwrap(variable), slot, array)
        if slot.first is Start.AVERAGE and not self.roster.stand_ins:
            self.fresh_averages.add(unwrap(array), unwrap(variable))

    def step(self, grads: list[Gradient], variables: list[tf.Variable]) -> tf.Variable:
        """One call of `apply`, given the gradients summed over replicas. Returns the counter."""
        call = self.call()
        grads = call.separated(grads, variables)
        factor, algorithm = call.settings.loss_scale, call.algorithm
        writes_early = algorithm.begin or algorithm.apply
        with step.checked(grads, variables) if writes_early else nullcontext():
            return self.step_scaled(
                call, grads, variables, None if factor is None else 1 / float64(factor)
            )

    def step_scaled(
        self,
        call: Call,
        grads: list[Gradient],
        variables: list[tf.Variable],
        scale: Scalar | None,
        squares: tf.Tensor | None = None,
    ) -> tf.Variable:
        """For gradients that were checked. The last two arguments are `PreparedUpdate`'s."""
        self.fresh_averages.begin_training()
        dense_tables.warn_if_lazy(call, grads, variables)
        new_ids = NewIds(call, self._wrappers, grads, variables)
        with new_ids.around_update(self.accumulation) as writes:
            if grads and call.settings.accumulation_steps:
                writes += self.accumulation.add(call, grads, variables, scale)
            else:
                update = PreparedUpdate(call, grads, variables, scale, squares) if grads else None
                writes += update.run(range(len(grads))) if update else []
                with tf.control_dependencies(writes):
                    if call.settings.moving_average:
                        averaging.advance(call, self.roster.variables(but=variables))
                    constrain(call, variables, grads)
        with tf.control_dependencies(writes):
            return call.settings.calls.assign_add(1)

    def run_rule_alone(self, grad: Gradient, variable: AnyVariable, lr: Scalar) -> None:
        """For Keras's own step, which has clipped the gradient and decayed the variable."""
        call, own = self.call(), [self.roster.own(variable)]
        one, options = call.group_step(call.scheduled(unwrap(lr)), own, call.rounding(own), False)
        run_rule(one, [grad], options)

    def decay_alone(self, variables: Sequence[AnyVariable]) -> None:
        """For Keras's own step."""
        own = list(map(self.roster.own, variables))

        def decay() -> None:
            call = self.call()
            share = call.decay(call.scheduled(call.settings.learning_rate), own)
            if share is not None:
                keep = Rule("keep").decaying(share)
                step.apply([step.Update(keep, var) for var in own])

        distribute.once_for_all_replicas(decay)

    def finalize(self, variables: Variables) -> None:
        """Sets the variables to their moving averages, if they have any."""
        call = self.call()
        if call.settings.moving_average:
            averaging.finalize(call, variables)

    def option_that_needs_the_engine(self) -> str | None:
        """One that Keras's own step could not honour, as the user wrote it."""
        call = self.call()
        in_use = {
            "groups": self.roster.grouping.groups,
            "lazy=True": call.settings.lazy,
            "state_dtype='bfloat16'": call.settings.compact_state,
            "stochastic_rounding=True": call.settings.stochastic_rounding,
            "Prodigy": call.algorithm.couples_variables,
        }
        return next((option for option, is_on in in_use.items() if is_on), None)

    def reset_rows(
        self,
        owner: str,
        state: Sequence[AnyVariable],
        variable: AnyVariable,
        ids: TensorLike,
        values: TensorLike,
        wrappers: Sequence[SlotTable] = (),
    ) -> None:
        """See `KerasOptimizer.reset_rows`. It takes the optimizer's class and `variables`."""
        if not self.roster.given:
            raise ValueError(f"Build the {owner} before `reset_rows`, or take a step with it.")
        call, var = self.call(), self.roster.own(variable)
        rows.check_resettable(owner, state, call, var)
        ids, values = rows.as_slices(var, ids, values)
        firsts = [
            (array, values if isinstance(first, Start) else rows.filled(array, ids, first))
            for each in (self.slots, *wrappers)
            for array, first in each.firsts(var)
        ]
        with self.fresh_averages.following(var, ids), self.accumulation.forgetting(call, var, ids):
            rows.assign([(var, values), *firsts], ids)
