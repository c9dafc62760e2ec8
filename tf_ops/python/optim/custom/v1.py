"""The `tf.compat.v1` optimizer of a user's rule."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.optim.custom.definition import OWN_RATE, Definition, graph_name, with_rate
from tf_ops.python.optim.rule import Rule
from tf_ops.python.optim.starts import start_at_weights
from tf_ops.python.optim.v1.standalone import STEP, StandaloneOptimizer
from tf_ops.python.runtime.types import Config, Gradient, Variables, Write

_STARTED = "has-started"  # No argument can have this name.


class V1Optimizer(StandaloneOptimizer):
    """Takes the rule's arguments, each a number, a tensor or a callable.

    With `lazy=True` only rows with a gradient change, unless the rule has that name for itself.
    """

    _definition: Definition

    def __init__(
        self, learning_rate: Any = OWN_RATE, *, name: str | None = None, **kwargs: Any
    ) -> None:
        definition, kwargs = self._definition, with_rate(learning_rate, kwargs)
        values = definition.complete(kwargs)
        lazy, use_locking = kwargs.pop("lazy", False), kwargs.pop("use_locking", False)
        if kwargs:
            raise TypeError(f"The rule {definition.name} has no argument `{next(iter(kwargs))}`.")
        super().__init__(use_locking, name or graph_name(definition.name), list(definition.slots))
        self._hypers, self._lazy = values, lazy

    def _counters(self) -> Config:
        return STEP

    def _make_slot(self, var: tf.Variable, slot: str) -> None:
        initializer = tf.compat.v1.constant_initializer(self._definition.start(slot))
        self._get_or_make_slot_with_initializer(
            var, initializer, var.shape, var.dtype.base_dtype, slot, self.get_name()
        )

    def _get_or_make_slot_with_initializer(
        self,
        var: tf.Variable,
        initializer: object,
        shape: tf.TensorShape,
        dtype: tf.DType,
        slot_name: str,
        op_name: str,
    ) -> tf.Variable:
        """A checkpoint that is restored makes every slot in its variable's shape."""
        if slot_name in (_STARTED, *self._definition.scalar):
            shape = tf.TensorShape([])
        make = super()._get_or_make_slot_with_initializer
        return make(var, initializer, shape, dtype, slot_name, op_name)

    def _update(self, grads: Sequence[Gradient], variables: Variables) -> list[Write]:
        """A slot that starts at the weights takes them in its variable's first step."""
        if not self._definition.at_weights:
            return super()._update(grads, variables)
        started = []
        for var in variables:
            with tf.init_scope():
                flag = self.get_slot(var, _STARTED)
                pairs = [(self.get_slot(var, name), var) for name in self._definition.at_weights]
            with tf.control_dependencies([start_at_weights(tf.equal(flag, 0), pairs)]):
                started.append(flag.assign(1))
        with tf.control_dependencies(started):
            return super()._update(grads, variables)

    def _create_slots(self, var_list: Variables) -> None:
        super()._create_slots(var_list)
        for var in var_list if self._definition.at_weights else ():
            zero = tf.compat.v1.zeros_initializer()
            self._get_or_make_slot_with_initializer(
                var, zero, tf.TensorShape([]), var.dtype.base_dtype, _STARTED, self.get_name()
            )

    def _rule(self, variables: Variables) -> Rule:
        values = {name: self._values[name] for name in self._hypers}
        wide = all(var.dtype.base_dtype == tf.float64 for var in variables)
        rule = self._definition.rule(
            values, self._values["step"], tf.float64 if wide else tf.float32
        )
        return rule.lazy() if self._lazy else rule
