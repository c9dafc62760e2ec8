"""A map from ids to rows: its variables, and the ops on them. An `IdMap` or a layer owns one."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_ops.python import gen_nn_ops
from tf_ops.python.compat import private_jit, private_tf
from tf_ops.python.nn.id_map import by_stock, layout, ops
from tf_ops.python.nn.id_map.options import Options, checked_age, whole
from tf_ops.python.runtime import distribute, warn
from tf_ops.python.runtime.types import Write

Initializer = Callable[..., tf.Tensor]
MakeVariable = Callable[[str, tuple[int, ...], Initializer], tf.Variable]  # Of a name and a shape.
Stamp = Sequence[tf.Tensor]  # An optimizer's step counter, if there is one.

_GRACE = 4  # Steps for each worker, for which a row is spared under parameter servers.


class Contents(NamedTuple):
    """Ids, the row that a lookup gives each, and the ids that have left."""

    ids: np.ndarray
    rows: np.ndarray
    deleted: np.ndarray


class Map:
    """A process has one copy of it, on a CPU, however many replicas it runs.

    Attributes:
        may_change_unseen: Whether a tape has watched a lookup that no op of ours will follow.

    Args:
        name: That of its owner, for messages.
        shards: Those of its table.
        any_optimizer: Whether a step may end without `end_step`.
    """

    def __init__(
        self,
        name: str,
        options: Options,
        make: MakeVariable,
        shards: int = 1,
        any_optimizer: bool = False,
    ) -> None:
        self.name, self.options, self.may_change_unseen = name, options, False
        self._shards, self._any_optimizer = shards, any_optimizer
        self._shapes = layout.shapes(options.capacity, options.min_count)
        self._grace = _GRACE * distribute.asynchronous_workers()
        with private_tf.eagerly():
            has_ids = len(options.vocabulary)
            first = layout.holding(options.vocabulary, self._shapes) if has_ids else {}
        with private_tf.variables_on_one_cpu():
            self.variables = {
                name: make(name, shape, functools.partial(_initial, first.get(name)))
                for name, shape in self._shapes.items()
            }

    @property
    def device(self) -> str:
        return self.variables["counters"].device

    @property
    def is_asynchronous(self) -> bool:
        return self._grace > 0

    def _run(self, op: Callable[..., Any], *inputs: object, **attributes: object) -> Any:
        with tf.device(self.device):
            return op(*self._handles().values(), *inputs, **attributes)

    def _handles(self) -> dict[str, tf.Tensor]:
        """An export finds only the variables whose use it was told of."""
        return {name: private_tf.watched_handle(var) for name, var in self.variables.items()}

    # Lookups.

    def find(self, ids: tf.Tensor) -> tf.Tensor:
        private_jit.decline_xla()  # On a GPU it could not read the map.
        if not private_tf.in_xla():
            return self._run(ops.find, ids, padding_id=self.options.padding)
        return by_stock.find(ids=ids, padding_id=self.options.padding, **self._handles())

    def find_and_admit(self, ids: tf.Tensor) -> tf.Tensor:
        private_jit.decline_xla()
        if private_tf.in_xla():
            raise ValueError(
                f"{self.name} admits ids on the CPU, so XLA cannot compile a step that trains it. "
                "Use jit_compile=False."
            )
        if not (self.is_asynchronous or distribute.is_one_of_several_replicas()):
            rows = self.find(ids)  # So the model need not wait for the counting.
            self._admit(ids, rows)
            return rows
        # In this order, no other worker can evict a row that this one has found.
        no_rows = functools.partial(tf.zeros, [0], tf.int64)
        distribute.with_gathered(lambda every: self._admit(every, no_rows()), tf.reshape(ids, [-1]))
        return self.find(ids)

    def _admit(self, ids: tf.Tensor, rows: tf.Tensor) -> None:
        before, refused = self._run(
            gen_nn_ops.id_map_admit,
            ids,
            rows,
            padding_id=self.options.padding,
            min_count=self.options.min_count,
            evict=self.options.evict or "never",
            grace=self._grace,
            shards=self._shards,
            any_optimizer=self._any_optimizer,
        )
        self._warn_of_refusals(before, refused)

    def _warn_of_refusals(self, before: tf.Tensor, refused: tf.Tensor) -> None:
        capacity, owner = self.options.capacity, weakref.ref(self)
        cause = "All its rows are in use by the steps in progress."
        message = (
            f"{self.name} has refused ids for lack of room, and they share one vector. "
            f"{cause if self.options.evict else 'It is full, and `evict` is None.'} "
            f"Raise its capacity of {capacity:,}. `stats()` counts the refusals."
        )

        def say() -> None:
            warn.once(owner() or Map, message)

        if tf.executing_eagerly():
            return say() if refused > before else None

        def say_in_a_graph() -> None:
            tf.print(message) if self.is_asynchronous else tf.numpy_function(say, [], [])

        with tf.device("/CPU:0"):  # A worker cannot call Python. It prints as the total doubles.
            is_due = (before ^ refused) > before if self.is_asynchronous else refused > before
            tf.cond(is_due, say_in_a_graph, lambda: None)

    # Steps.

    def newcomers(
        self, stamp: Stamp = (), unwritten_only: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The rows to reset, those of them that lack their first vector, and the ids of those."""
        return self._run(gen_nn_ops.id_map_newcomers, _int64(stamp), unwritten_only=unwritten_only)

    def mark_written(self, rows: tf.Tensor) -> Write:
        return self._run(gen_nn_ops.id_map_mark_written, rows)

    def count_step(self) -> Write:
        return self._run(gen_nn_ops.id_map_count_step)

    def end_step(
        self,
        reset: tf.Tensor,
        changed: tf.Tensor,
        stamp: Stamp = (),
        sweeps: bool = False,
        lag: int = 0,
    ) -> Write:
        self.may_change_unseen = False
        ages = {"max_age": self.options.max_age or 0, "grace": self._grace}
        return self._run(
            gen_nn_ops.id_map_end_step,
            reset,
            changed,
            _int64(stamp),
            sweeps=sweeps,
            lag=lag,
            **ages,
        )

    def evict(self, keep: int | None, max_age: int | None) -> Write:
        return self._run(
            gen_nn_ops.id_map_evict,
            keep=self.options.capacity if keep is None else whole("keep", keep, 0, 2**63 - 1),
            evict=self.options.evict or "lfu",
            max_age=checked_age(max_age) or 0,
            grace=self._grace,
        )

    # What it holds.

    def counters(self) -> layout.Counters:
        self._run(gen_nn_ops.id_map_rewinds)  # Any op raises if the map is spoiled.
        return layout.Counters.of(self.variables["counters"].numpy())

    def stats(self) -> dict[str, int]:
        counters = self.counters()._asdict()
        totals = {name: counters[name] for name in "held admitted evicted refused step".split()}
        return {"capacity": self.options.capacity} | totals

    def contents(self, since: int | None) -> Contents:
        counters, records = self.counters(), self.variables["records"].numpy()
        if since is None:
            return Contents(*layout.held(records), np.zeros(0, np.int64))
        cure = f" {self.name} has trained for {counters.step:,} steps, as `stats()` says."
        since = whole("since", since, 0, counters.step, cure)
        if since < counters.forgotten:
            raise ValueError(
                f"{self.name} no longer knows all that it evicted after step {since:,}. Its log "
                f"reaches back to step {counters.forgotten:,}. Replace the server's table by "
                "`items()`, and ask for changes more often."
            )
        after, until = self._run(gen_nn_ops.id_map_rewinds).numpy()
        if after < since <= until:
            raise ValueError(
                f"A restore has taken {self.name} back from step {until:,} to step {after:,}, so "
                f"it cannot know what a server holds that has seen step {since:,}. Replace the "
                f"server's table by `items()`, until it has passed step {until:,} again."
            )
        is_unreported = self._any_optimizer and (counters.phase != 0 or self.may_change_unseen)
        is_all = since <= counters.lag or since <= counters.swept or is_unreported
        ids, rows = layout.held(records, -1 if is_all else since - counters.lag)
        gone = layout.deleted(self.variables["deletions"].numpy(), since)
        return Contents(ids, rows, np.setdiff1d(gone, ids, assume_unique=True))

    def fitted(self, stored: Sequence[np.ndarray]) -> layout.Arrays:
        """The values that its variables take to hold a stored map. It raises unless they can."""
        for name, array in zip(layout.NAMES, stored, strict=True):
            if array.dtype != np.int64:
                raise ValueError(f"The stored {name} of {self.name} are {array.dtype}, not int64.")
        with tf.device("/CPU:0"):
            try:
                gen_nn_ops.id_map_check(*stored)
            except tf.errors.InvalidArgumentError as error:
                problem = error.message.partition("IdMapCheck: ")[2].partition(" [Op:")[0]
                raise ValueError(f"{self.name} cannot load this file: {problem}") from None
            arrays = dict(zip(layout.NAMES, stored, strict=True))
            capacity = len(arrays["records"]) - 1
            for name, shape in layout.shapes(capacity, 1).items():
                if name != "sightings" and arrays[name].shape != shape:
                    raise ValueError(
                        f"{self.name} cannot load this file: its {name} have shape "
                        f"{arrays[name].shape}, but its capacity calls for {shape}."
                    )
            if capacity > self.options.capacity:
                raise ValueError(
                    f"The stored table has a capacity of {capacity:,}, but {self.name} has "
                    f"{self.options.capacity:,}. Give it at least the stored capacity. To shrink "
                    "a table, pass some of its `items()` to a new one as `vocabulary`."
                )
            return layout.grown(arrays, self._shapes)


class KnowsItsCapacity(private_tf.Labelled):
    """A map's owner. It refuses a checkpoint of another capacity before anything is restored."""

    name: str
    _options: Options

    def _label(self) -> str:
        counts = " with min_count" if self._options.min_count > 1 else ""
        return f"a capacity of {self._options.capacity:,}{counts}"

    def _begin_restore(self, label: str | None) -> dict[int, Any]:
        if label not in (None, self._label()):
            raise ValueError(
                f"The checkpoint has {label}, but {self.name} has {self._label()}. A checkpoint "
                "needs the same. To grow a layer, restore it as it was, save a .weights.h5 file, "
                "and load that into the larger one."
            )
        return {}


def _int64(stamp: Stamp) -> tf.Tensor:
    return tf.cast(tf.convert_to_tensor(stamp, dtype_hint=tf.int64), tf.int64)


def _initial(value: np.ndarray | None, shape: Sequence[int], dtype: object = None) -> tf.Tensor:
    return tf.zeros(shape, tf.int64) if value is None else tf.constant(value)
