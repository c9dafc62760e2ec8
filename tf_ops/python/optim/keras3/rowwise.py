"""Adagrad with one accumulator for each row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.optim.keras3.base import FusedOptimizer, register
from tf_ops.python.optim.keras3.exclusions import unwrap
from tf_ops.python.optim.step import Rule
from tf_ops.python.runtime.ranges import in_range


@register
@in_range()
class RowwiseAdagrad(FusedOptimizer):
    """Adagrad whose state is one number for each row of a table, as recommender systems use it.

    accumulator += mean(grad**2), over each row
    var -= learning_rate * grad / (sqrt(accumulator) + epsilon)

    A row is one index of the first axis, so a vector takes plain Adagrad's step. Rows without a
    gradient do not change, unless they decay. It takes Keras's base options as keywords.
    """

    _own_arguments = ("initial_accumulator_value", "epsilon")
    _zero_gradient_changes_nothing = True
    _nearest_stock = "Adagrad"

    def __init__(
        self,
        learning_rate: Any = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        self._initialize(locals())

    def build(self, var_list: Sequence[Any]) -> None:
        if not self.built:
            super().build(var_list)
            self._accumulators = [self._add_accumulator(var) for var in var_list]

    def _add_accumulator(self, variable: Any) -> Any:
        initializer = keras.initializers.Constant(self.initial_accumulator_value)
        if len(variable.shape) < 2:
            return self.add_variable_from_reference(variable, "accumulator", initializer)
        var, path = unwrap(variable), getattr(variable, "path", variable.name)
        name = path.replace("/", "_").replace(":", "_") + "_accumulator"
        with tf.distribute.get_strategy().extended.colocate_vars_with(var):
            slot = self.add_variable(var.shape[:1], initializer, var.dtype.name, name=name)
        self._private.slots[id(var), "accumulator"] = slot
        return slot

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        return Rule("adagrad", ["accumulator"], {"lr": lr, "epsilon": self.epsilon})

    def _rules(self, lr: Any, variables: list[tf.Variable]) -> list[Rule]:
        plain = super()._rules(lr, variables)
        by_row = {rule: replace(rule, name="rowwise_adagrad") for rule in plain}
        return [
            by_row[rule] if var.shape.rank >= 2 else rule
            for rule, var in zip(plain, variables, strict=True)
        ]
