"""A table behind a map. It looks ids up, and tells an optimizer which rows have new ids."""

import functools
import itertools
from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python import gen_nn_ops, gen_training_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.nn import raw_ids
from tf_ops.python.nn.embedding.table import Table
from tf_ops.python.nn.id_map.map import Map
from tf_ops.python.runtime import devices, distribute, keyed
from tf_ops.python.runtime.types import AnyTensor, Config, Gradient, Variables, Write


class KeyedTable(keyed.Keyed):
    """A new id's row gets its first vector in the optimizer's step, along with its state.

    Where no optimizer of ours may follow, the lookup writes the vector itself.

    Args:
        shards: Those of the table.
        samples: Those of the vectors that the first vectors are made of.
    """

    def __init__(self, id_map: Map, shards: Variables, samples: Variables) -> None:
        self.map, self.shards, self._samples = id_map, list(shards), samples
        self.name, self.reuses_rows = id_map.name, id_map.options.reuses_rows
        self._starts = list(itertools.accumulate((each.shape[0] for each in shards), initial=0))
        self.attach()

    def table(self) -> Table:
        return Table(self.shards, autocast=False)

    def is_watched(self) -> bool:
        """Whether a tape is recording that may be asked for the table's gradient."""
        shard = distribute.local_values(self.shards[0])[0]
        return private_tf.is_recording() and private_tf.is_watched(private_tf.watched_handle(shard))

    def find_and_admit(self, ids: tf.Tensor) -> tf.Tensor:
        self.attach()  # A deep copy of a variable forgets.
        rows = self.map.find_and_admit(ids)
        if not (self.reuses_rows and self.is_watched()):
            is_shared = distribute.is_one_of_several_replicas()
            distribute.once_for_all_replicas(self._write) if is_shared else self._write()
        return rows

    def _write(self) -> None:
        rows, parts = self.new_rows((), unwritten_only=True)
        with tf.control_dependencies([write for part in parts for write in part.write_vectors()]):
            self.map.mark_written(rows)

    def counting_the_step(self, result: AnyTensor) -> AnyTensor:
        """The same result. Its backward pass counts the step, which an optimizer may then skip."""
        leaves_it = self.map.is_asynchronous and self.reuses_rows  # Else workers would count twice.
        if leaves_it or not self.is_watched():
            return result

        def gradient(upstream: Gradient) -> list[Gradient]:
            if not private_tf.is_deriving_control_flow():  # That cannot take further variables.
                with tf.control_dependencies(tf.nest.flatten(upstream, expand_composites=True)[:1]):
                    self.map.count_step()
            return [upstream]

        passing = functools.partial(private_tf.call_with_gradient, lambda x: (x, gradient))
        return raw_ids.on_values(passing, result)

    def new_rows(
        self, stamp: Sequence[tf.Tensor], unwritten_only: bool = False
    ) -> tuple[tf.Tensor, list[keyed.NewRows]]:
        rows, unwritten, ids = self.map.newcomers(stamp, unwritten_only)
        parts = []
        for shard, bounds in zip(self.shards, itertools.pairwise(self._starts), strict=True):
            own, *new = rows, unwritten, ids
            if len(self.shards) > 1:
                with tf.device(self.map.device):
                    own, new = _between(bounds, rows)[0], _between(bounds, unwritten, ids)
            parts.append(keyed.NewRows(shard, own, functools.partial(self._start, shard, *new)))
        return rows, parts

    def _start(self, shard: tf.Variable, rows: tf.Tensor, ids: tf.Tensor) -> list[Write]:
        samples = tf.concat(self._samples, 0)
        return [_write_first_vectors(x, rows, ids, samples) for x in distribute.copies_of(shard)]

    def end_step(
        self,
        reset: tf.Tensor,
        changed: Sequence[tf.Tensor | None],
        stamp: Sequence[tf.Tensor],
        sweeps: bool,
        lag: int,
    ) -> Write:
        pairs = zip(changed, self._starts, strict=False)
        rows = [tf.cast(each, tf.int64) + start for each, start in pairs if each is not None]
        return self.map.end_step(reset, tf.concat(rows or [reset[:0]], 0), stamp, sweeps, lag)


def _between(bounds: tuple[int, int], rows: tf.Tensor, *others: tf.Tensor) -> list[tf.Tensor]:
    """Of ascending rows, those of one shard, counted from its start; and what goes with those."""
    places = tf.searchsorted(rows, tf.constant(bounds, tf.int64))
    own = slice(places[0], places[1])
    return [rows[own] - bounds[0], *(each[own] for each in others)]


def _write_first_vectors(
    var: tf.Variable, rows: tf.Tensor, ids: tf.Tensor, samples: tf.Tensor
) -> Write:
    """On a GPU by our update op. Stock's scatter would make every later read copy the table."""
    if not devices.is_gpu(var.device):
        with tf.device(var.device):
            return gen_nn_ops.id_map_write_first_vectors(var.handle, rows, ids, samples)
    with tf.device(private_tf.cpu_of_task(var.device)):
        vectors, rows = devices.padded(
            gen_nn_ops.id_map_first_vectors(ids, samples), rows, var.device
        )
    slices = {"grad": [vectors], "indices": [rows], "sparse": [0], "absent_rows": "skip"}
    nothing: Config = {name: [] for name in ("slots", "average", "hypers", "hyper_names")}
    with tf.device(var.device):
        op, arguments = gen_training_ops.resource_apply_rule, slices | nothing
        return devices.run(
            op, var.device, var=[var.handle], T=var.dtype, rule="assign", **arguments
        )
