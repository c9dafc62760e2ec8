"""Adagrad with one accumulator for each row."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.optim.algorithms import adaptive
from tf_ops.python.optim.keras3.base import FusedKeras3, Step
from tf_ops.python.optim.keras3.variables import AnyVariable, unwrap
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Setting


@register
@in_range()
class RowwiseAdagrad(FusedKeras3):
    """Adagrad whose state is one number for each row of a table, as recommender systems use it.

    accumulator += mean(grad**2), over each row
    var -= learning_rate * grad / (sqrt(accumulator) + epsilon)

    A row is one index of the first axis, so a vector takes plain Adagrad's step. Rows without a
    gradient do not change, unless they decay. It takes Keras's base options as keywords.
    """

    _stored_as = {"accum": "accumulator"}
    _zero_gradient_changes_nothing = True
    _nearest_stock = "Adagrad"

    def __init__(
        self,
        learning_rate: Setting = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, name=name, **kwargs)
        self._set_arguments(initial_accumulator_value=initial_accumulator_value, epsilon=epsilon)

    def build(self, var_list: Sequence[AnyVariable]) -> None:
        if not self.built:
            super().build(var_list)
            self._accumulators = [self._add_accumulator(var) for var in var_list]

    def _add_accumulator(self, variable: AnyVariable) -> Any:
        initializer = keras.initializers.Constant(self.initial_accumulator_value)
        if len(variable.shape) < 2:
            return self.add_variable_from_reference(variable, "accumulator", initializer)
        var, path = unwrap(variable), getattr(variable, "path", variable.name)
        name = path.replace("/", "_").replace(":", "_") + "_accumulator"
        with tf.distribute.get_strategy().extended.colocate_vars_with(var):
            slot = self.add_variable(var.shape[:1], initializer, var.dtype.name, name=name)
        self._private.slots[id(var), "accumulator"] = slot
        return slot

    def _rule(self, step: Step) -> Rule:
        return adaptive.adagrad(lr=step.lr, epsilon=self.epsilon)

    def _rules(self, whole: Step) -> list[Rule]:
        plain = super()._rules(whole)
        by_row = {
            rule: adaptive.adagrad(lr=whole.lr, epsilon=self.epsilon, by_row=True) for rule in plain
        }
        return [
            by_row[rule] if var.shape.rank >= 2 else rule
            for rule, var in zip(plain, whole.variables, strict=True)
        ]
