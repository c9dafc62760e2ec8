"""How many variables share one op."""

import weakref
from collections.abc import Hashable, Sequence

import tensorflow as tf

_MAX_VARIABLES = 512  # TensorFlow's graph optimizer takes time in the square of an op's inputs.

# Eager TensorFlow keeps a kernel for ever for each pattern of an op's attributes and of its
# variables' shapes. Where gradients come and go, there would be no end of those.
_MAX_PATTERNS = 8
_patterns: dict[int, set[int]] = {}  # Those that each variable has been in, by its id.


def cut(variables: Sequence[tf.Variable], kinds: Sequence[Hashable]) -> list[slice]:
    """The part of the list for each op. `kinds` holds what else tells one pattern from another."""
    parts = []
    for start in range(0, len(variables), _MAX_VARIABLES):
        part = slice(start, min(start + _MAX_VARIABLES, len(variables)))
        if not tf.executing_eagerly() or _admit(variables[part], kinds[part]):
            parts.append(part)
        else:
            parts += [slice(i, i + 1) for i in range(part.start, part.stop)]
    return parts


def _admit(variables: Sequence[tf.Variable], kinds: Sequence[Hashable]) -> bool:
    """Whether the pattern is known, or all its variables have room for one more."""
    ids = tuple(map(id, variables))
    pattern = hash((ids, tuple(kinds)))
    if len(ids) == 1 or pattern in _patterns.get(ids[0], ()):
        return True
    if any(len(_patterns.get(each, ())) >= _MAX_PATTERNS for each in ids):
        return False
    for var in variables:
        if id(var) not in _patterns:
            weakref.finalize(var, _patterns.pop, id(var), None)
        _patterns.setdefault(id(var), set()).add(pattern)
    return True
