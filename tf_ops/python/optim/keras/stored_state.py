"""Keeps stored state out of the wrong slots.

Keras's files and its checkpoints load an optimizer's arrays by position. So ours also say whose the
arrays are, with a label that stock ignores: an HDF5 attribute, or an empty object in a checkpoint.
"""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_ops.python.compat import private_keras, private_tf
from tf_ops.python.optim.keras import early_load
from tf_ops.python.runtime.keras_names import CLASSES
from tf_ops.python.runtime.overrides import package_of

_ATTRIBUTE = "tf_ops_state"
_WITH_ADAMS_MOMENTS = "Adam AdamW AdaBound LAMB Lamb LazyAdam RectifiedAdam StableAdamW".split()


def _plain(name: str) -> str:
    return re.sub(r"_\d+$", "", name).replace("_", "").lower()


_FAMILIES = {
    _plain(name): "Adam" if name in _WITH_ADAMS_MOMENTS else name
    for name in CLASSES["tf_ops.optimizers"]
}


class _Label(NamedTuple):
    kind: str
    slots: Sequence[str] = ()  # In their order, where the kind does not fix it.

    @classmethod
    def parse(cls, text: str) -> "_Label":
        kind, *slots = text.split("|")
        return cls(kind, slots)

    def __str__(self) -> str:
        return "|".join([self.kind, *self.slots])


class KnowsItsState(private_tf.Labelled):
    """It goes before the `Optimizer` of either Keras."""

    name: str
    variables: Any

    def _is_built(self) -> bool:
        return self.built  # type: ignore[attr-defined]

    def _named_slots(self) -> dict[str, list[Any]]:
        """For a class whose name does not fix them: each slot's variables, in stored order."""
        return {}

    def _order_slots(self, names: Sequence[str]) -> None:
        """For such a class, before it is built."""

    def _before_loading(self) -> None:
        """Forgets what it knew of the state that is about to be replaced."""

    def set_weights(self, weights: Sequence[Any]) -> None:
        self._before_loading()
        super().set_weights(weights)  # type: ignore[misc]

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)  # type: ignore[misc]
        private_keras.attributes_of(store)[_ATTRIBUTE] = self._label()

    def load_own_variables(self, store: Any) -> None:
        label = self._label_of(store)
        if label.kind != _kind(self) and self._already_holds(store):
            raise ValueError(
                f"The file holds the state of {label.kind}, and Keras's LossScaleOptimizer has put "
                f"it into {_kind(self)}. Compile with tf_ops.optimizers.LossScaleOptimizer around "
                "a new optimizer, or load the weights before you compile."
            )
        places = self._places_for(label)
        if places is not None:
            self._load({name: store[name] for name in store.keys()}, places)  # noqa: SIM118

    def _load(self, stored: dict[str, Any], places: dict[int, Any]) -> None:
        if places and len(stored) == len(self.variables):
            numbers = {id(var): str(i) for i, var in enumerate(self.variables)}
            moved = {numbers[id(var)]: stored[numbers[place]] for place, var in places.items()}
            stored = stored | moved
        if not self._is_built() and len(stored) > len(self.variables):
            early_load.after_the_build(self, stored, self._after_loading)
        else:
            super().load_own_variables(stored)  # type: ignore[misc]
            self._after_loading()

    def _after_loading(self) -> None:
        """Once a Keras file's arrays are in their variables."""

    def _label(self) -> str:
        return str(_Label(_kind(self), list(self._named_slots())))

    def _label_of(self, store: Any) -> _Label:
        """Without the attribute, only a name that is another class's default tells."""
        attributes, ours = private_keras.attributes_of(store), _Label.parse(self._label())
        if _ATTRIBUTE in attributes:
            return _Label.parse(attributes[_ATTRIBUTE])
        name = _plain(attributes.get("name", ""))
        if name != _plain(self.name) and ours.kind in _FAMILIES.values():
            return _Label(_FAMILIES.get(name, ours.kind))
        return ours

    def _begin_restore(self, label: str | None) -> dict[int, Any] | None:
        return self._places_for(_Label.parse(label or self._label()))

    def _places_for(self, label: _Label) -> dict[int, Any] | None:
        """By a variable's id, the one that takes what is stored in its place, if that is another.

        None if the state is not to be loaded.
        """
        if label.kind != _kind(self):
            warnings.warn(
                f"The file holds the state of {label.kind}, and this optimizer is {_kind(self)}. "
                "The weights load, and the optimizer keeps its own state and learning rate.",
                stacklevel=2,
            )
            return None
        self._before_loading()
        if not self._is_built():
            self._order_slots(label.slots)
        slots = self._named_slots()
        return {
            id(place): var
            for own, stored in zip(slots, label.slots, strict=True)
            for place, var in zip(slots[own], slots[stored], strict=True)
            if own != stored
        }

    def _already_holds(self, store: Any) -> bool:
        """A wrapper loads the variables of the optimizer inside it, before that one is asked."""
        variables = self.variables
        if not self._is_built() or len(store.keys()) != len(variables) or not np.any(store["0"]):
            return False
        pairs = ((store[str(i)], tf.convert_to_tensor(var)) for i, var in enumerate(variables))
        return all(np.array_equal(*pair) for pair in pairs)


def _kind(optimizer: Any) -> str:
    libraries = ("tf_ops", "keras", "tf_keras")
    classes = (cls for cls in type(optimizer).__mro__ if package_of(cls) in libraries)
    kind = _FAMILIES.get(_plain(next(classes).__name__), "a rule")
    if hasattr(optimizer, "inner_optimizer"):
        return f"{kind} around {_kind(optimizer.inner_optimizer)}"
    slots = sorted(optimizer._named_slots()) if isinstance(optimizer, KnowsItsState) else []
    return f"{kind} with the slots {', '.join(slots)}" if slots else kind
