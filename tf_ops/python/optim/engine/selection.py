"""Which variables a setting names, also after it was saved and loaded.

Paths cannot tell that alone. Two layers may have one name, and a subclassed model's layers get new
automatic names each time that it is made. So a model's config records positions among its weights.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.compat.private_tf import is_sharded
from tf_ops.python.optim.engine.variables import AnyVariable, key


class Candidates:
    """The variables to select from."""

    def __init__(self, variables: Iterable[AnyVariable]) -> None:
        self.variables = list(variables)
        self.paths = list(map(path_of, self.variables))
        self.by_key = {key(var): i for i, var in enumerate(self.variables)}
        self.by_path: dict[str, set[int]] = defaultdict(set)
        for i, path in enumerate(self.paths):
            self.by_path[path].add(i)
        names = [var.name for var in self.variables]
        # A fingerprint without the layers' names. Version 0.2.0 has those of Keras 2 in it.
        self.layout = self._fingerprint([name.rpartition("/")[2] for name in names])
        self._layouts = {self.layout, self._fingerprint(names)}

    @classmethod
    def to_save(cls, built: Sequence[AnyVariable]) -> "Candidates":
        """What a config's positions count: the weights of the model that is being saved, if any."""
        model = private_keras.model_in_transit()
        return cls(_weights_of(model) if model is not None and model.built else built)

    @classmethod
    def loaded(cls, layout: str | None) -> "Candidates | None":
        """Those of the model that is being loaded, if a config's positions count them."""
        model = private_keras.model_in_transit() if layout else None
        if model is None or not model.built:
            return None
        both = map(cls, (_weights_of(model), model.trainable_variables))
        return next((each for each in both if each.has_layout(layout)), None)

    def has_layout(self, layout: str | None) -> bool:
        return layout in self._layouts

    def _fingerprint(self, names: list[str]) -> str:
        shapes = [tf.TensorShape(var.shape) for var in self.variables]
        dims = [None if shape.rank is None else tuple(shape.as_list()) for shape in shapes]
        return hashlib.sha256(repr(list(zip(names, dims, strict=True))).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Selection:
    """The variables that any of its parts names.

    Attributes:
        patterns: Regular expressions, searched in paths.
        items: Variables, and layers, which have theirs only once they are built.
        keys: Those of variables.
        paths: What a config kept of `items` and `keys`. A layer that was not built is kept as
            its name, a slash, and its position in the model that was saved, if any.
        names_first: A pattern that is found in a variable's name is not searched in paths.
        is_settled: Loading a model has put all that it names into `items`.
        saved_at: The layout that a config has positions for, and those positions.
    """

    patterns: Sequence[str] = ()
    items: Sequence[AnyVariable | keras.Layer] = ()
    keys: frozenset[Hashable] = frozenset()
    paths: Sequence[str] = ()
    names_first: bool = False
    is_settled: bool = False
    saved_at: tuple[str | None, frozenset[int]] = (None, frozenset())

    def among(self, candidates: Candidates) -> set[int]:
        """The positions of those that it names."""
        found = self._listed(candidates)
        for pattern in () if self.is_settled else self.patterns:
            found |= self.search(pattern, candidates)
        for path, count in Counter(self.paths).items():
            found |= self._with_path(path, count, candidates)
        return found

    def search(self, pattern: str, candidates: Candidates) -> set[int]:
        names = (var.name for var in candidates.variables if self.names_first)
        return found_in(pattern, names) or found_in(pattern, candidates.paths)

    def to_paths(self, candidates: Candidates) -> list[str]:
        """For a config: all but what the patterns name."""
        by_key = (
            candidates.paths[i] for i in map(candidates.by_key.get, self.keys) if i is not None
        )
        unbuilt = [each for each in self.items if not is_variable(each) and not _is_built(each)]
        numbers = {id(layer): f"#{i}" for i, layer in enumerate(_layers() if unbuilt else [])}
        layers = [f"{layer.name}/{numbers.get(id(layer), '#')}" for layer in unbuilt]
        return [*self.paths, *layers, *map(path_of, self._variables()), *sorted(by_key)]

    def restored(
        self, layout: str | None, positions: Iterable[int], loaded: Candidates | None
    ) -> "Selection":
        """With a config's positions. `loaded` is `Candidates.loaded(layout)`."""
        numbers = {path: path.rpartition("/#")[2] for path in self.paths if "/#" in path}
        layers = _layers() if numbers else []
        found = {k: layers[int(v)] for k, v in numbers.items() if v and int(v) < len(layers)}
        if loaded is None:
            paths, saved_at = (
                [x for x in self.paths if x not in found],
                (layout, frozenset(positions)),
            )
            return replace(self, items=list(found.values()), paths=paths, saved_at=saved_at)
        items = [*found.values(), *(loaded.variables[i] for i in positions)]
        return replace(self, items=items, paths=(), is_settled=True)

    def _variables(self) -> list[AnyVariable]:
        built = [each for each in self.items if is_variable(each) or _is_built(each)]
        found = [var for each in built for var in ([each] if is_variable(each) else each.weights)]
        return [shard for var in found for shard in (var.variables if is_sharded(var) else [var])]

    def _listed(self, candidates: Candidates) -> set[int]:
        keys = {*self.keys, *map(key, self._variables())}
        return {candidates.by_key[each] for each in keys if each in candidates.by_key}

    def _with_path(self, own: str, count: int, candidates: Candidates) -> set[int]:
        if "/#" in own:
            return found_in(f"(^|/){re.escape(own.rpartition('#')[0])}", candidates.paths)
        # A model's name may lead a path before saving and not after, or the reverse.
        found = candidates.by_path.get(own) or {
            i
            for i, path in enumerate(candidates.paths)
            if path.endswith(f"/{own}") or own.endswith(f"/{path}")
        }
        if len(found) <= count:
            return found
        layout, positions = self.saved_at
        if candidates.has_layout(layout):
            return found & positions
        raise ValueError(
            f"A setting was saved with the path {own!r}, which fits {len(found)} variables and not "
            f"{count}. Make the optimizer anew, or load with `compile=False` and compile again. "
            "To avoid this, name the layers apart."
        )

    def __repr__(self) -> str:
        return repr(self.patterns[0] if self.patterns else list(self.items or self.paths))


def _is_built(layer: keras.Layer) -> bool:
    """Or has weights all the same, as one that holds built layers may."""
    return getattr(layer, "built", True) or any(map(_is_built, private_keras.layers_within(layer)))


def _layers() -> list[keras.Layer]:
    """Those of the model that is being saved or loaded."""
    model = private_keras.model_in_transit()
    return [] if model is None else private_keras.layers_within(model)


def _weights_of(model: keras.Model) -> list[AnyVariable]:
    """Layer by layer. In Keras 2, the order of `model.weights` depends on which are frozen."""
    layers = [*private_keras.layers_within(model)[::-1], model]
    return list({id(var): var for layer in layers for var in layer.weights}.values())


def found_in(pattern: str, texts: Iterable[str]) -> set[int]:
    search = re.compile(pattern).search
    return {i for i, text in enumerate(texts) if search(text)}


def is_variable(value: object) -> bool:
    return isinstance(value, keras.Variable | tf.Variable) or is_sharded(value)


def path_of(variable: AnyVariable) -> str:
    return getattr(variable, "path", variable.name)
