"""Keeps stored state out of the wrong slots.

Keras's files and its checkpoints load an optimizer's arrays by position. So ours also say whose the
arrays are, with a label that stock ignores: an HDF5 attribute, or an empty object in a checkpoint.
"""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_ops.python.compat import private_keras, private_tf
from tf_ops.python.compat.overrides import package_of
from tf_ops.python.optim.engine.slots import ACCUMULATOR, AVERAGE
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.keras import growth
from tf_ops.python.optim.keras.early_load import WaitingState
from tf_ops.python.runtime.keras_names import CLASSES
from tf_ops.python.runtime.types import Config

_ATTRIBUTE, _RULE = "tf_ops_state", "a rule"
_WITH_ADAMS_MOMENTS = "Adam AdamW AdaBound LAMB Lamb LazyAdam RectifiedAdam StableAdamW".split()


def _plain(name: str) -> str:
    return re.sub(r"_\d+$", "", name).replace("_", "").lower()


_FAMILIES = {
    _plain(name): "Adam" if name in _WITH_ADAMS_MOMENTS else name
    for name in CLASSES["tf_ops.optimizers"]
}


class _Label(NamedTuple):
    """`kind` names the algorithm and its slots. `order` is that of a Python rule's slots."""

    kind: str
    order: Sequence[str] = ()

    @classmethod
    def parse(cls, text: str) -> "_Label":
        kind, *order = text.split("|")
        return cls(kind, order)

    def __str__(self) -> str:
        return "|".join([self.kind, *self.order])


class StoredState(private_tf.Labelled):
    """It goes before the `Optimizer` of either Keras."""

    name: str
    variables: list[AnyVariable]

    def _is_built(self) -> bool:
        return self.built  # type: ignore[attr-defined]

    def _before_loading(self) -> None:
        """Forgets what it knew of the state that is about to be replaced."""
        if hasattr(self, "engine"):
            self.engine.accumulation.forget_all()
        waiting = WaitingState.of(self)
        if waiting:
            waiting.cancel()

    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        self._before_loading()
        super().set_weights(weights)  # type: ignore[misc]

    def save_own_variables(self, store: Config) -> None:
        waiting = WaitingState.of(self)
        if waiting:
            waiting.save(store)
        else:
            super().save_own_variables(store)  # type: ignore[misc]
        private_keras.attributes_of(store)[_ATTRIBUTE] = self._label()

    def load_own_variables(self, store: Config) -> None:
        label = self._label_of(store)
        if label.kind != _kind(self) and self._already_holds(store):
            raise ValueError(
                f"The file holds the state of {label.kind}, and Keras's LossScaleOptimizer has put "
                f"it into {_kind(self)}. Compile with tf_ops.optimizers.LossScaleOptimizer around "
                "a new optimizer, or load the weights before you compile."
            )
        places = self._places_for(label)
        if places is not None:
            stored = {name: store[name] for name in store.keys()}  # noqa: SIM118 (it is no dict)
            self._load(stored, places, _ATTRIBUTE in private_keras.attributes_of(store))

    def _load(self, stored: Config, places: dict[int, AnyVariable], may_wait: bool) -> None:
        """Only labelled state may wait for the build. Of other state, too little is known."""
        if places and len(stored) == len(self.variables):
            numbers = {id(var): str(i) for i, var in enumerate(self.variables)}
            moved = {numbers[id(var)]: stored[numbers[place]] for place, var in places.items()}
            stored = stored | moved
        if may_wait and not self._is_built() and len(stored) > len(self.variables):
            WaitingState(self, stored, self._after_loading)
            return
        if len(stored) == len(self.variables):
            arrays = growth.grown(self, [stored[str(i)] for i in range(len(stored))])
            stored = {str(i): array for i, array in enumerate(arrays)}
        super().load_own_variables(stored)  # type: ignore[misc]
        self._after_loading()

    def _after_loading(self) -> None:
        """Once a Keras file's arrays are in their variables."""

    def _label(self) -> str:
        return str(_Label(_kind(self), _slots_of_rule(self)))

    def _label_of(self, store: Config) -> _Label:
        """Without the attribute, only a name that is another class's default tells."""
        attributes, ours = private_keras.attributes_of(store), _Label.parse(self._label())
        if _ATTRIBUTE in attributes:
            return _Label.parse(attributes[_ATTRIBUTE])
        name, family = _plain(attributes.get("name", "")), _family(self)
        is_plain = family != _RULE and not hasattr(self, "inner_optimizer")
        if is_plain and name != _plain(self.name) and _FAMILIES.get(name, family) != family:
            return _Label(_FAMILIES[name])
        return ours

    def _begin_restore(self, label: str | None) -> dict[int, AnyVariable] | None:
        return self._places_for(_Label.parse(label or self._label()))

    def _places_for(self, label: _Label) -> dict[int, AnyVariable] | None:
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
        if not label.order:
            return {}
        engine = self.engine  # type: ignore[attr-defined]
        if not self._is_built():
            engine.slots.order = label.order
        return {
            id(place): var
            for own, stored in zip(_slots_of_rule(self), label.order, strict=True)
            for place, var in zip(
                engine.slots.arrays(own), engine.slots.arrays(stored), strict=True
            )
            if own != stored
        }

    def _already_holds(self, store: Config) -> bool:
        """A wrapper loads the variables of the optimizer inside it, before that one is asked."""
        variables = self.variables
        if not self._is_built() or len(store.keys()) != len(variables) or not np.any(store["0"]):
            return False
        pairs = ((store[str(i)], tf.convert_to_tensor(var)) for i, var in enumerate(variables))
        return all(np.array_equal(*pair) for pair in pairs)


def _family(optimizer: object) -> str:
    libraries = ("tf_ops", "keras", "tf_keras")
    classes = (cls for cls in type(optimizer).__mro__ if package_of(cls) in libraries)
    return _FAMILIES.get(_plain(next(classes).__name__), _RULE)


def _slots_of_rule(optimizer: object) -> list[str]:
    """In their stored order. Any other class's name fixes its slots, so it gives none."""
    if _family(optimizer) != _RULE or not hasattr(optimizer, "engine"):
        return []
    return [slot.name for slot in optimizer.engine.slots_to_build()]


def _kind(optimizer: object) -> str:
    family = _family(optimizer)
    if hasattr(optimizer, "inner_optimizer"):
        return f"{family} around {_kind(optimizer.inner_optimizer)}"
    if not hasattr(optimizer, "engine"):
        return family
    options = {AVERAGE: "use_ema", ACCUMULATOR: "gradient_accumulation_steps"}
    slots = [slot for slot, option in options.items() if getattr(optimizer, option, None)]
    names = sorted(slot.name for slot in (*optimizer.engine.slots_to_build(), *slots))
    return f"{family} ({', '.join(names) or 'no slots'})"
