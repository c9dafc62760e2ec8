"""Which variables an option, such as weight decay, leaves out."""

import re
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from tf_ops.python.optim.keras.variables import AnyVariable, key, layout_of

# Recipes exclude these whether or not the optimizer has them, as under LoRA or in a MultiOptimizer.
_USUAL_NAMES = ("bias", "gamma", "beta", "scale")


class Exclusions:
    """Variables' keys and patterns until the optimizer is built, and positions from then on."""

    def __init__(self, keys: Iterable[Any] = (), patterns: Iterable[str] | None = None) -> None:
        self._keys = set(keys)
        self._patterns = [patterns] if isinstance(patterns, str) else list(patterns or [])
        self._layout: str | None = None  # Of the variables that the positions count.
        self._had_variables = bool(self._keys)
        self.positions: set[int] = set()

    def resolve(self, variables: Sequence[AnyVariable], option: str) -> None:
        """A pattern is searched in names as in stock, or in paths if it matches no name."""
        if not variables:  # As Keras builds one for a moment while it loads a `.h5` file.
            return
        saved, self._layout = self._layout, layout_of(variables)
        if saved == self._layout:
            return
        if saved is not None and self._had_variables:
            warnings.warn(
                f"The config excludes single variables from {option}, but is of an optimizer for "
                "other variables. Only its patterns still hold; exclude the variables again.",
                stacklevel=2,
            )
        self.positions = {i for i, var in enumerate(variables) if key(var) in self._keys}
        names = [var.name for var in variables]
        paths = [getattr(var, "path", var.name) for var in variables]
        for pattern in self._patterns:
            found = _search(pattern, names) or _search(pattern, paths)
            if not found and not _search(pattern, _USUAL_NAMES):
                warnings.warn(
                    f"The pattern {pattern!r} matches no variable's name or path, so it excludes "
                    f"nothing from {option}. The first paths are {paths[:5]}.",
                    stacklevel=2,
                )
            self.positions |= found

    def to_config(self) -> dict[str, Any]:
        return {
            "patterns": self._patterns,
            "had_variables": self._had_variables,
            "positions": sorted(self.positions),
            "layout": self._layout if self._patterns or self._had_variables else None,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Exclusions":
        exclusions = cls(patterns=config["patterns"])
        exclusions.positions, exclusions._layout = set(config["positions"]), config["layout"]
        exclusions._had_variables = config["had_variables"]
        return exclusions


def _search(pattern: str, texts: Sequence[str]) -> set[int]:
    return {i for i, text in enumerate(texts) if re.search(pattern, text)}
