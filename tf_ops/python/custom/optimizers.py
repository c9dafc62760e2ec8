"""The optimizer classes of a user's rule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.custom.definition import Definition
from tf_ops.python.keras3.base import FusedOptimizer
from tf_ops.python.keras3.exclusions import unwrap
from tf_ops.python.step import Rule
from tf_ops.python.v1.base import Variables
from tf_ops.python.v1.standalone import STEP, StandaloneOptimizer

_OWN = object()  # As a learning rate: the rule's default.


def _with_rate(learning_rate: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return kwargs if learning_rate is _OWN else kwargs | {"learning_rate": learning_rate}


class KerasOptimizer(FusedOptimizer):
    """Takes the rule's arguments, and Keras's base options where the rule has none of that name.

    Each of the rule's arguments is a number, a variable, a schedule or a callable.
    """

    _definition: Definition

    def __init__(self, learning_rate: Any = _OWN, **kwargs: Any) -> None:
        kwargs = _with_rate(learning_rate, kwargs)
        values = self._definition.complete(kwargs)
        if "learning_rate" in kwargs:
            raise TypeError(f"The rule {self._definition.name} has no `learning_rate`.")
        super().__init__(learning_rate=_as_rate(values.pop("learning_rate", 1.0)), **kwargs)
        # As attributes, so that a callback can set them. Keras's own keep their names.
        self._attributes = tuple((k, f"rule_{k}" if hasattr(self, k) else k) for k in values)
        for name, attribute in self._attributes:
            setattr(self, attribute, values[name])

    def build(self, var_list: Sequence[Any]) -> None:
        if not self.built:
            super().build(var_list)
            self._rule_slots = [
                self.add_optimizer_variables(var_list, name, keras.initializers.Constant(value))
                for name, value in self._definition.slots.items()
            ]

    def _rule(self, lr: Any, dtype: tf.DType) -> Rule:
        values = {name: self._now(getattr(self, own)) for name, own in self._attributes}
        if "learning_rate" in self._definition.defaults:
            values["learning_rate"] = lr
        return self._definition.rule(values, self._step(tf.float64))

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if "learning_rate" not in self._definition.defaults:
            del config["learning_rate"]
        for name, attribute in self._attributes:
            value = unwrap(getattr(self, attribute))
            value = float(value) if tf.is_tensor(value) else value
            config[name] = keras.saving.serialize_keras_object(value)
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        saved = {name: config[name] for name in cls._definition.defaults if name in config}
        values = keras.saving.deserialize_keras_object(saved, custom_objects)
        return super().from_config(config | values, custom_objects)


def _as_rate(value: Any) -> Any:
    return float(value) if isinstance(value, int) else value  # Keras refuses an integer.


class V1Optimizer(StandaloneOptimizer):
    """Takes the rule's arguments, each a number, a tensor or a callable.

    With `lazy=True` only rows with a gradient change.
    """

    _definition: Definition

    def __init__(
        self,
        learning_rate: Any = _OWN,
        *,
        lazy: bool = False,
        use_locking: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        definition, kwargs = self._definition, _with_rate(learning_rate, kwargs)
        values = definition.complete(kwargs)
        if kwargs:
            raise TypeError(f"The rule {definition.name} has no argument `{next(iter(kwargs))}`.")
        super().__init__(use_locking, name or definition.name, list(definition.slots))
        self._hypers, self._lazy = values, lazy

    def _counters(self) -> dict[str, Any]:
        return STEP

    def _make_slot(self, var: tf.Variable, slot: str) -> None:
        initializer = tf.compat.v1.constant_initializer(self._definition.slots[slot])
        self._get_or_make_slot_with_initializer(
            var, initializer, var.shape, var.dtype.base_dtype, slot, self.get_name()
        )

    def _rule(self, variables: Variables) -> Rule:
        values = {name: self._values[name] for name in self._hypers}
        rule = self._definition.rule(values, self._values["step"])
        return replace(rule, absent_rows="skip") if self._lazy else rule
