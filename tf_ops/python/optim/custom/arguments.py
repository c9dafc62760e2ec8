"""A user's rule as an optimizer of either Keras."""

import numbers
from collections.abc import Collection
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import tensorflow as tf

from tf_ops.python.optim.custom.definition import OWN_RATE, Definition, graph_name, with_rate
from tf_ops.python.optim.engine.algorithm import Algorithm, Step
from tf_ops.python.optim.engine.groups import Group
from tf_ops.python.optim.engine.slots import Slot, Start
from tf_ops.python.optim.engine.variables import unwrap
from tf_ops.python.optim.keras.optimizer import OPTIONS, KerasOptimizer
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.types import Config


@dataclass
class _Arguments:
    """Hides them from Keras, which would count a variable among them as state."""

    by_name: Config


# Keras's options whose attributes can be the rule's instead, since only our step reads them.
_YIELDING = ("weight_decay", "clipnorm", "clipvalue", "global_clipnorm")


class RuleOptimizer(KerasOptimizer):
    """Takes the rule's arguments, and Keras's base options where the rule has none of that name.

    `learning_rate` is Keras's. The rule's others are numbers, variables, schedules or callables.
    Likewise it takes our options:
        lazy: True skips the rows outside a sparse gradient, but decays them by turns. "strict"
            never changes them.
        groups: A list of `Group`s, which give some variables other settings.
        state_dtype: "bfloat16" halves the slots' memory.
        stochastic_rounding: False rounds 16-bit weights to the nearest value.
        rounding_seed: Another seed gives other noise for rounding.
    """

    _definition: Definition
    saving: ModuleType  # The module `saving` of this Keras.
    _base_options: Collection[str]

    @classmethod
    def properties(cls, definition: Definition) -> dict[str, property]:
        """They let the arguments be read and set as attributes, as stock's can be."""

        def of(name: str) -> property:
            def put(self: RuleOptimizer, value: Any) -> None:
                if "_values" in vars(self):  # Not while Keras sets its option of this name.
                    self._values.by_name[name] = value

            return property(lambda self: self._values.by_name[name], put)

        return {name: of(name) for name in definition.defaults.keys() - cls._kept_by_keras()}

    @classmethod
    def _kept_by_keras(cls) -> set[str]:
        base = next(each for each in cls.__mro__ if "saving" in vars(each))
        return {*dir(base), *cls._base_options, *OPTIONS, "built", "engine"} - set(_YIELDING)

    def __init__(self, learning_rate: Any = OWN_RATE, **kwargs: Any) -> None:
        kwargs = with_rate(learning_rate, kwargs)
        values = self._definition.complete(kwargs)
        if "learning_rate" not in values and {"learning_rate", "weight_decay"} & set(kwargs):
            raise TypeError(
                f"The rule {self._definition.name} has no argument `learning_rate`, which Keras's "
                "`learning_rate` and `weight_decay` need."
            )
        rate = values.pop("learning_rate", 1.0)
        rate = float(rate) if isinstance(rate, numbers.Real) else rate
        name = type(self).__name__
        if not kwargs.get("name") and graph_name(name) != name:
            kwargs["name"] = graph_name(name)
        super().__init__(learning_rate=rate, **kwargs)
        self._values = _Arguments(values)

    def __setattr__(self, name: str, value: Any) -> None:
        """Refuses what the rule would never see."""
        if "_values" in vars(self):
            rule, arguments = self._definition.name, self._definition.defaults
            needs_rate = name == "learning_rate" or (name == "weight_decay" and value is not None)
            if needs_rate and not arguments.keys() & {"learning_rate", name}:
                raise ValueError(
                    f"The rule {rule} has no argument `learning_rate`, so setting `{name}` cannot "
                    "reach it. Name its rate `learning_rate`."
                )
            is_hidden = name in self._values.by_name and name in self._kept_by_keras()
            if is_hidden and name != "built" and value is not getattr(self, name):
                raise ValueError(
                    f"The attribute `{name}` is Keras's, not the argument of the rule {rule}. "
                    "Rename the argument, or pass it a variable."
                )
        super().__setattr__(name, value)

    @property
    def learning_rate(self) -> Any:
        """For a rule without that argument it is a constant, which nothing can assign to."""
        rate = super().learning_rate
        return rate if "learning_rate" in self._definition.defaults else tf.constant(1.0)

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        super(RuleOptimizer, type(self)).learning_rate.fset(self, value)

    def _check_group(self, group: Group) -> None:
        if group.rate_multiplier != 1 and "learning_rate" not in self._definition.defaults:
            raise ValueError(
                f"The rule {self._definition.name} has no argument `learning_rate`, which "
                "`rate_multiplier` needs."
            )

    def _option(self, name: str) -> Any:
        return None if name in self._values.by_name else getattr(self, name)

    def exclude_from_weight_decay(self, var_list: Any = None, var_names: Any = None) -> None:
        if "weight_decay" in self._definition.defaults:
            raise ValueError(
                "This `weight_decay` is the rule's own, so it holds for all variables."
            )
        super().exclude_from_weight_decay(var_list, var_names)  # type: ignore[misc]

    def _algorithm(self) -> Algorithm:
        definition, slots = self._definition, {}
        for name in definition.slots:
            stored = graph_name(f"rule_{name}")  # Apart from Keras's own, such as "average".
            if name in definition.at_weights:
                slots[name] = Slot(stored, Start.WEIGHTS, is_wide=True)
            elif name in definition.scalar:
                slots[name] = Slot(stored, definition.start(name), "variable")
            else:
                slots[name] = Slot(stored, definition.start(name))
        return Algorithm(self._rule, slots, own_arguments=frozenset(self._values.by_name))

    def _rule(self, step: Step) -> Rule:
        values = {name: self._now(value) for name, value in self._values.by_name.items()}
        if "learning_rate" in self._definition.defaults:
            values["learning_rate"] = step.lr
        if values.get("weight_decay") is not None and step.group.decay_multiplier != 1:
            values["weight_decay"] = float64(values["weight_decay"]) * step.group.decay_multiplier
        return self._definition.rule(values, step.number, step.dtype)

    def get_config(self) -> Config:
        if "exclusions" in self._values.by_name:
            raise ValueError("A config has its own key `exclusions`. Rename the rule's argument.")
        config = super().get_config()
        if "learning_rate" not in self._definition.defaults:
            del config["learning_rate"], config["weight_decay"]
        for name, value in self._values.by_name.items():
            if tf.is_tensor(unwrap(value)):
                value = float(tf.convert_to_tensor(unwrap(value)))
            config[name] = self.saving.serialize_keras_object(value)
        return config

    @classmethod
    def from_config(cls, config: Config, custom_objects: Config | None = None) -> KerasOptimizer:
        values = {
            name: cls.saving.deserialize_keras_object(config[name], custom_objects)
            for name in cls._definition.defaults
            if isinstance(config.get(name), dict)
        }
        return super().from_config(config | values, custom_objects)
