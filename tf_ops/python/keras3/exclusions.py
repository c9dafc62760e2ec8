"""Which variables an option, such as weight decay, leaves out."""

import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import keras

from tf_ops.python import private_tf


class Exclusions:
    """Variables' keys and patterns until the optimizer is built, and positions from then on."""

    def __init__(self, keys: Iterable[Any] = (), patterns: Iterable[str] | None = None) -> None:
        self._keys = set(keys)
        self._patterns = [patterns] if isinstance(patterns, str) else list(patterns or [])
        self._count: int | None = None
        self.positions: set[int] = set()

    def resolve(self, variables: Sequence[Any], option: str) -> None:
        """A pattern is searched in names as in stock, or in paths if it matches no name."""
        if self._count == len(variables):
            return  # Loaded. Paths may differ after loading, and positions do not.
        self._count = len(variables)
        self.positions = {i for i, var in enumerate(variables) if key(var) in self._keys}
        names = [var.name for var in variables]
        paths = [getattr(var, "path", var.name) for var in variables]
        for pattern in self._patterns:
            found = _search(pattern, names) or _search(pattern, paths)
            if not found:
                warnings.warn(
                    f"The pattern {pattern!r} matches no variable's name or path, so it excludes "
                    f"nothing from {option}. The first paths are {paths[:5]}.",
                    stacklevel=2,
                )
            self.positions |= found

    def to_config(self) -> dict[str, Any]:
        count = self._count if self._patterns or self.positions else None
        return {"patterns": self._patterns, "positions": sorted(self.positions), "of": count}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Exclusions":
        exclusions = cls(patterns=config["patterns"])
        exclusions.positions, exclusions._count = set(config["positions"]), config["of"]
        return exclusions


def unwrap(variable: Any) -> Any:
    """The tf.Variable inside a Keras variable. Anything else is returned as it is."""
    return variable.value if isinstance(variable, keras.Variable) else variable


def key(variable: Any) -> Any:
    return private_tf.variable_key(unwrap(variable))


def _search(pattern: str, texts: Sequence[str]) -> set[int]:
    return {i for i, text in enumerate(texts) if re.search(pattern, text)}
