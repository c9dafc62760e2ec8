"""Which variables decay, in BERT's, tf.contrib's and TensorFlow Addons' optimizers."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from tf_ops.python.private_tf import variable_key


def unmatched(names: Iterable[str], patterns: Sequence[str] | None) -> list[bool]:
    """For each name, whether no pattern is found in it."""
    patterns = [patterns] if isinstance(patterns, str) else patterns or []
    return [not any(re.search(pattern, name) for pattern in patterns) for name in names]


class DecayVarList:
    """The `decay_var_list` of the call of `minimize` or `apply_gradients` that is under way."""

    def __init__(self) -> None:
        self.keys: set[Any] | None = None

    @contextmanager
    def given(self, variables: Sequence[tf.Variable] | None) -> Iterator[None]:
        """None keeps the list of an outer call."""
        outer = self.keys
        self.keys = outer if variables is None else set(map(variable_key, variables))
        try:
            yield
        finally:
            self.keys = outer

    def allows(self, var: tf.Variable) -> bool:
        return self.keys is None or variable_key(var) in self.keys
