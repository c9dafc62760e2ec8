"""Keras 2 optimizers that have no stock class to inherit from."""

from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf_keras
from tf_ops.python.optim.keras import rules
from tf_ops.python.optim.keras2.base import FusedKeras2
from tf_ops.python.optim.keras2.state import register
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.ranges import in_range
from tf_ops.python.runtime.types import Setting, Variables


class Standalone(FusedKeras2):
    """It builds the slots of `_stored_as`."""

    def __init__(
        self, learning_rate: Setting, name: str, weight_decay: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, weight_decay=weight_decay, **kwargs)
        private_tf_keras.make_learning_rate(self, learning_rate)

    def build(self, var_list: Variables) -> None:
        super().build(var_list)
        if not private_tf_keras.is_built(self):
            self._built = True
            self._rule_slots = [
                self._add_slot(var, name) for var in var_list for name in self._slots_to_build()
            ]

    def _add_slot(self, var: tf.Variable, name: str) -> tf.Variable:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        rate = private_tf_keras.learning_rate_source(self)
        return super().get_config() | {"learning_rate": self._serialize_hyperparameter(rate)}


@register
@in_range()
class RowwiseAdagrad(Standalone):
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
        name: str = "RowwiseAdagrad",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, name, **kwargs)
        self._set_arguments(initial_accumulator_value=initial_accumulator_value, epsilon=epsilon)

    def _add_slot(self, var: tf.Variable, name: str) -> tf.Variable:
        shape = var.shape[:1] if var.shape.rank >= 2 else None
        start = tf.constant(self.initial_accumulator_value, compute_dtype(var.dtype), var.shape[:1])
        return self.add_variable_from_reference(var, name, shape, start)
