"""The map alone, for one's own training loop."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn import raw_ids
from tf_ops.python.nn.id_map import options
from tf_ops.python.nn.id_map.map import Contents, Initializer, KnowsItsCapacity, Map
from tf_ops.python.runtime import distribute
from tf_ops.python.runtime.types import AnyTensor, TensorLike


class Rows(NamedTuple):
    ids: np.ndarray
    rows: np.ndarray


class IdMap(KnowsItsCapacity, tf.Module):
    """Gives each raw id a row of a table that you own, which must have `capacity + 1` rows.

    Any int64 is an id. So is any string, which the map holds as its fingerprint,
    `tf.strings.to_hash_bucket_fast(string, 2**63 - 1)`. Ids that it does not hold get row 0.
    In each training step, call it with `training=True`, update the table, and call `end_step`.

    Args:
        capacity: How many ids it can hold, at most 2,000,000,000.
        min_count: Training admits an id once it has seen it so often, at most 1,000.
        evict: Whose row a new id takes when the map is full: that of the least frequently used id
            ("lfu") or the least recently used ("lru"). With None the new id is refused.
        max_age: An id is evicted once it was last used more than so many steps ago.
        padding_id: An id that is never admitted, and gets the row -1.
        vocabulary: Ids to hold from the start. They get the rows from 1 on, in their order.
        name: For messages and variables.

    Example:
        >>> ids = tf_ops.nn.IdMap(capacity=100)
        >>> table, optimizer = tf.Variable(tf.zeros([101, 4])), tf_ops.optimizers.Adam(lazy=True)
        >>> with tf.GradientTape() as tape:
        ...     rows = ids([[7, 10**15]], training=True)
        ...     loss = tf.reduce_sum(tf_ops.nn.embedding_bag(table, rows))
        >>> optimizer.apply(tape.gradient(loss, [table]), [table])
        >>> ids.end_step(lambda new: optimizer.reset_rows(table, new, 0.0))
        >>> ids([10**15, 8]).numpy().tolist()
        [2, 0]
    """

    def __init__(
        self,
        capacity: int,
        min_count: int = 1,
        evict: str | None = "lfu",
        max_age: int | None = None,
        padding_id: int | str | None = None,
        vocabulary: TensorLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._options = options.checked(capacity, min_count, evict, max_age, padding_id, vocabulary)
        with self.name_scope:
            self._map = Map(self.name, self._options, self._add_variable)

    def _add_variable(self, name: str, shape: tuple[int, ...], first: Initializer) -> tf.Variable:
        variable = tf.Variable(functools.partial(first, shape), trainable=False, name=name)
        setattr(self, name, variable)
        return variable

    @property
    def capacity(self) -> int:
        return self._options.capacity

    def __call__(self, ids: AnyTensor, training: bool = False) -> AnyTensor:
        """The rows of dense, ragged or sparse ids, in the same form.

        With `training` it also counts the ids, and admits new ones. Those get row 0 until
        `end_step` has had their own rows reset. Without it, the map does not change.
        """
        ids = raw_ids.as_tensor(ids)
        raw_ids.check_dtype(ids.dtype, self._options.padding_id)
        admits = training and not private_tf.is_saving()
        find = self._map.find_and_admit if admits else self._map.find
        with tf.name_scope(self.name):
            return raw_ids.on_values(lambda values: find(raw_ids.as_integers(values)), ids)

    def end_step(self, reset: Callable[[tf.Tensor], object]) -> None:
        """Ends a training step. Call it after the update.

        Args:
            reset: Gets a vector of the rows that have new ids. It must give them their first
                weights and optimizer state, as `optimizer.reset_rows` does. Under a strategy it
                runs once for all replicas.
        """

        def end() -> None:
            rows, _, _ = self._map.newcomers()
            writes = private_tf.effects_of(reset, rows)
            with tf.control_dependencies(writes):
                self._map.end_step(rows, tf.zeros([0], tf.int64))

        distribute.once_for_all_replicas(end)

    def evict(self, keep: int | None = None, max_age: int | None = None) -> None:
        """Evicts the ids older than `max_age` steps, and then the least used until `keep` are left.

        Call it between steps.
        """
        self._map.evict(keep, max_age)

    def stats(self) -> dict[str, int]:
        """Its `capacity`, how many ids are `held`, and the totals `admitted`, `evicted`, `refused`
        and `step`. An id counts as refused each time that it finds no room.
        """
        return self._map.stats()

    def items(self, since: int | None = None) -> Rows | Contents:
        """The `ids` that it holds, and their `rows`.

        Args:
            since: A step that `stats()` gave. Then it gives only the ids that later steps used, and
                as a third array the ids that are `deleted`. It cannot know whether your optimizer
                moves other rows too.

        Raises:
            ValueError: If its log of deletions does not reach back to that step.
        """
        contents = self._map.contents(since)
        return Rows(contents.ids, contents.rows) if since is None else contents
