"""Which variables decay, in BERT's, tf.contrib's and TensorFlow Addons' optimizers."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import tensorflow as tf

from tf_ops.python.compat.private_tf import variable_key
from tf_ops.python.runtime.threads import one_at_a_time


def unmatched(names: Iterable[str], patterns: Sequence[str] | None) -> list[bool]:
    """For each name, whether no pattern is found in it."""
    patterns = [patterns] if isinstance(patterns, str) else patterns or []
    return [not any(re.search(pattern, name) for pattern in patterns) for name in names]


class DecayVarList:
    """The `decay_var_list` of the call of `minimize` or `apply_gradients` that is under way."""

    def __init__(self) -> None:
        self._calls: list[set[Hashable]] = []  # Replicas enter and leave in any order.

    @property
    def keys(self) -> set[Hashable] | None:
        return self._calls[-1] if self._calls else None

    @contextmanager
    def given(self, optimizer: object, variables: Sequence[tf.Variable] | None) -> Iterator[None]:
        """None keeps the list of an outer call."""
        if variables is None:
            yield
            return
        with one_at_a_time(optimizer):
            self._calls.append(set(map(variable_key, variables)))
            try:
                yield
            finally:
                self._calls.pop()

    def allows(self, var: tf.Variable) -> bool:
        return self.keys is None or variable_key(var) in self.keys
