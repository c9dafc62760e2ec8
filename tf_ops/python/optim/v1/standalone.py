"""The base of the v1 optimizers that have no stock class to inherit from."""

import numpy as np
import tensorflow as tf

from tf_ops.python.optim.algorithms import adam
from tf_ops.python.optim.v1.base import FusedV1
from tf_ops.python.runtime.types import Config, Scalar, Variables, Write

STEP = {"step": np.int64(1)}


class StandaloneOptimizer(FusedV1):
    """Has slots that start at zero, and counters: scalars that advance after each step.

    Once `_prepare` has run, `_values` holds the hyperparameters and the counters.

    Args:
        slots: The slots' names, in the rule's order.
        hypers: By the algorithm's names. Each is a number, a tensor or a callable.
    """

    def __init__(self, use_locking: bool, name: str, slots: list[str], **hypers: object) -> None:
        super().__init__(use_locking, name)
        self._slot_order = slots
        self._hypers = hypers
        self._values: Config = {}
        self._counter_variables: dict[str, tf.Variable] = {}

    def _counters(self) -> Config:
        """Each counter's first value."""
        return {}

    def _counts_steps(self) -> bool:
        return "step" in self._counters()

    def _step_count(self) -> Scalar:
        return self._values["step"] if self._counts_steps() else super()._step_count()

    def _advance(self, counter: tf.Variable) -> Write:
        """Not from the value that was read, or steps that overlap would count as one."""
        return counter.assign_add(1)

    def _slot_suffix(self, slot: str) -> str:
        """What follows the variable's name in the slot's, and so in a Saver's files."""
        return self.get_name()

    def _create_slots(self, var_list: Variables) -> None:
        first = min(var_list, key=lambda var: var.name)
        self._counter_variables = {
            name: self._create_non_slot_variable(value, name, colocate_with=first)
            for name, value in self._counters().items()
        }
        for var in var_list:
            for slot in self._slot_order:
                self._make_slot(var, slot)

    def _make_slot(self, var: tf.Variable, slot: str) -> None:
        self._zeros_slot(var, slot, self._slot_suffix(slot))

    def _prepare(self) -> None:
        self._values = {name: self._call_if_callable(value) for name, value in self._hypers.items()}
        for name, counter in self._counter_variables.items():
            self._values[name] = tf.convert_to_tensor(counter)

    def _moments(self) -> adam.Moments:
        """For a class whose hyperparameters include Adam's."""
        return adam.Moments(*(self._values[name] for name in ("lr", "beta1", "beta2", "epsilon")))

    def _finish(self, update_ops: list[Write], name_scope: str) -> Write:
        with tf.control_dependencies(update_ops):
            advanced = [self._advance(counter) for counter in self._counter_variables.values()]
        return super()._finish([*update_ops, *advanced], name_scope)
