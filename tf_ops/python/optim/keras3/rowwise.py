"""Adagrad with one accumulator for each row."""

from collections.abc import Sequence
from typing import Any

import keras

from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras import rules
from tf_ops.python.optim.keras3.base import FusedKeras3
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Setting


@register
@in_range()
class RowwiseAdagrad(FusedKeras3):
    """Adagrad whose state is one number for each row of a table, as recommender systems use it.

    A row is one index of the first axis, so a vector takes plain Adagrad's step. Rows without a
    gradient do not change, unless they decay.
    """

    _stored_as = {"accum": "accumulator"}
    _zero_gradient_changes_nothing = True
    _nearest_stock = "Adagrad"
    _rules = rules.rowwise_adagrad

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
        # Not `Standalone`'s: released files also hold a slot for an overwritten variable.
        if not self.built:
            super().build(var_list)
            self._accumulators = [self._add_accumulator(var) for var in var_list]

    def _add_accumulator(self, variable: AnyVariable) -> Any:
        initializer = keras.initializers.Constant(self.initial_accumulator_value)
        if len(variable.shape) < 2:
            return self.add_variable_from_reference(variable, "accumulator", initializer)
        return self._add_small_slot(variable, "accumulator", variable.shape[:1], initializer)
