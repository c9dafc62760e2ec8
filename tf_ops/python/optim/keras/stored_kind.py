"""Keeps one algorithm's state in a Keras file out of another's slots.

Keras loads an optimizer's arrays by position. So the file also says whose they are, in an HDF5
attribute, which stock ignores.
"""

import re
import warnings
from typing import Any

from tf_ops.python.compat import private_keras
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


class KnowsItsState:
    """It goes before `keras.optimizers.Optimizer`."""

    name: str

    def _slot_order(self) -> list[str]:
        """For a class whose name does not fix it."""
        return []

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)  # type: ignore[misc]
        private_keras.attributes_of(store)[_ATTRIBUTE] = _kind(self)

    def load_own_variables(self, store: Any) -> None:
        if self._takes(store):
            super().load_own_variables(store)  # type: ignore[misc]

    def _takes(self, store: Any) -> bool:
        """Without the attribute, only a name that is another class's default tells."""
        attributes = private_keras.attributes_of(store)
        name, ours = _plain(attributes.get("name", "")), _kind(self)
        theirs = attributes.get(_ATTRIBUTE, ours)
        if (
            _ATTRIBUTE not in attributes
            and name != _plain(self.name)
            and ours in _FAMILIES.values()
        ):
            theirs = _FAMILIES.get(name, ours)
        if theirs != ours:
            warnings.warn(
                f"The file holds the state of {theirs}, and this optimizer is {ours}. "
                "The weights load, and the optimizer keeps its own state and learning rate.",
                stacklevel=2,
            )
        return theirs == ours


def _kind(optimizer: Any) -> str:
    classes = (cls for cls in type(optimizer).__mro__ if package_of(cls) in ("tf_ops", "keras"))
    kind = _FAMILIES.get(_plain(next(classes).__name__), "a rule")
    if hasattr(optimizer, "inner_optimizer"):
        return f"{kind} around {_kind(optimizer.inner_optimizer)}"
    slots = optimizer._slot_order() if isinstance(optimizer, KnowsItsState) else []
    return f"{kind} with the slots {', '.join(slots)}" if slots else kind
