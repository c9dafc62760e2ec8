"""Which variables an option, such as weight decay, leaves out."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from tf_ops.python.optim.engine.selection import Candidates, Selection, found_in
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.runtime.types import Config

# Recipes exclude these whether or not the optimizer has them, as under LoRA or in a MultiOptimizer.
_USUAL_NAMES = ("bias", "gamma", "beta", "scale")


class Exclusions:
    """`positions` are those among the optimizer's variables, once it is built."""

    def __init__(
        self,
        variables: Iterable[AnyVariable] | None = None,
        patterns: Iterable[str] | None = None,
        keys: Iterable[Hashable] = (),
    ) -> None:
        patterns = [patterns] if isinstance(patterns, str) else list(patterns or [])
        self._selection = Selection(patterns, list(variables or []), frozenset(keys), (), True)
        self._built: Sequence[AnyVariable] = []
        self._lacks_paths = False
        self.positions: set[int] = set()

    def __bool__(self) -> bool:
        own = self._selection
        return bool(own.patterns or own.items or own.keys or own.paths or self._lacks_paths)

    def resolve(self, variables: Sequence[AnyVariable], option: str) -> None:
        """A pattern is searched in names as in stock, or in paths if it matches no name."""
        if not variables or not self:  # Keras builds for none while it loads a `.h5` file.
            return
        candidates, (layout, positions) = Candidates(variables), self._selection.saved_at
        if self._lacks_paths and candidates.has_layout(layout):
            self._selection = self._selection.restored(layout, positions, candidates)
            self._lacks_paths = False
        self._built, self.positions = candidates.variables, self._selection.among(candidates)
        if not self._selection.is_settled:
            self._warn_of_misses(candidates, option)

    def _warn_of_misses(self, candidates: Candidates, option: str) -> None:
        own = self._selection
        if self._lacks_paths or (own.paths and not replace(own, patterns=()).among(candidates)):
            warnings.warn(
                f"The config excludes single variables from {option}, but is of an optimizer for "
                "other variables. Only its patterns still hold; exclude the variables again.",
                stacklevel=3,
            )
        for pattern in own.patterns:
            if not own.search(pattern, candidates) and not found_in(pattern, _USUAL_NAMES):
                warnings.warn(
                    f"The pattern {pattern!r} matches no variable's name or path, so it excludes "
                    f"nothing from {option}. The first paths are {candidates.paths[:5]}.",
                    stacklevel=3,
                )

    def to_config(self) -> Config:
        candidates = Candidates.to_save(self._built)
        return {
            "patterns": list(self._selection.patterns),
            "paths": self._selection.to_paths(candidates),
            "positions": sorted(self._selection.among(candidates)),
            "layout": candidates.layout if candidates.variables else None,
        }

    @classmethod
    def from_config(cls, config: Config) -> "Exclusions":
        """Up to version 0.2.0 it has no paths, and only says whether it `had_variables`."""
        exclusions, layout = cls(patterns=config["patterns"]), config["layout"]
        selection = replace(exclusions._selection, paths=list(config.get("paths", [])))
        loaded = Candidates.loaded(layout)
        exclusions._selection = selection.restored(layout, config["positions"], loaded)
        exclusions._lacks_paths = config.get("had_variables", False) and loaded is None
        return exclusions
