"""Which rows of a table have had a gradient since its last update.

That lets accumulation cost what the batches do. It is a cache and no part of the stored state:
where it cannot vouch for itself, as after a restore, the rows whose sums are not zero take its
place.
"""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.runtime.distribute import local_values

_NO_STAMP = (-1.0, 0.0)
_WITNESSES = 64
_STRIDE = 2_654_435_761  # A prime, so that the witnesses do not all fall on one column of the ids.


class PendingRows:
    """`call` is the number of the call of `apply` that the list is for, counted from 0."""

    def __init__(self, total: tf.Variable) -> None:
        self._total = local_values(total)[0]
        # On the table's host, since each call branches on the count and slices by it.
        with tf.init_scope(), tf.device(self._total.device), tf.device("/device:CPU:0"):
            self._ids = private_tf.plain_variable(tf.zeros([0], tf.int64), [None])  # And room.
            self._count = private_tf.plain_variable(tf.zeros([], tf.int64))
            # The call that the ids are for, and a checksum that tells if the sums were assigned to.
            self._stamp = private_tf.plain_variable(tf.constant(_NO_STAMP, tf.float64))

    @staticmethod
    def is_possible() -> bool:
        """XLA needs fixed shapes, workers would race, and an export would need it stored."""
        has_servers = isinstance(
            tf.distribute.get_strategy(), tf.distribute.ParameterServerStrategy
        )
        is_v1_graph = not tf.compat.v1.executing_eagerly_outside_functions()
        return not (private_tf.in_xla() or has_servers or is_v1_graph or private_tf.is_saving())

    def forget(self) -> None:
        self._stamp.assign(_NO_STAMP)

    def check(self, call: tf.Tensor) -> None:
        """Call it before this call's gradient is added."""
        is_same, is_valid = self._compare(call)

        def from_sums() -> None:
            self._count.assign(tf.where(is_same, self._count, tf.zeros([], tf.int64)))
            self._append(nonzero_rows(self._total))

        tf.cond(is_valid, lambda: None, from_sums)

    @contextlib.contextmanager
    def removing(self, ids: tf.Tensor, call: tf.Tensor) -> Iterator[None]:
        """Around code that clears these rows' sums. A list that is out of date stays so."""
        is_recent = tf.equal(self._stamp[0], tf.cast(call, tf.float64))
        is_valid = tf.cond(is_recent, lambda: self._compare(call)[1], lambda: tf.constant(False))
        yield

        def remove() -> None:
            kept, _ = tf.raw_ops.ListDiff(x=self.read(), y=ids)
            self._count.assign(0)
            self.add(kept, call)

        tf.cond(is_valid, remove, self.forget)

    def _compare(self, call: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Whether the stamp is as it was, and whether that proves the list right."""
        stamp = self._stamp_for(call)
        is_same = tf.reduce_all(tf.equal(self._stamp, stamp))
        # Witnesses that are all zero would be so after most assignments too.
        return is_same, is_same & (tf.not_equal(stamp[1], 0) | tf.equal(self._count, 0))

    def read(self) -> tf.Tensor:
        """With repeats."""
        return self._ids.read_value()[: self._count.read_value()]

    def add(self, ids: tf.Tensor, call: tf.Tensor) -> None:
        """This and the next come after the change to the sums."""
        self._append(ids)
        self._stamp.assign(self._stamp_for(call))

    def clear(self, call: tf.Tensor) -> None:
        self._count.assign(0)
        self._stamp.assign(self._stamp_for(call))

    def _append(self, ids: tf.Tensor) -> None:
        """In place. The room doubles when it runs out."""
        start = self._count.read_value()
        end = start + tf.size(ids, tf.int64)

        def grow() -> None:
            self._ids.assign(tf.pad(self._ids, [[0, end]]))

        tf.cond(end > private_tf.shape_behind(self._ids.handle)[0], grow, lambda: None)
        tf.raw_ops.ResourceStridedSliceAssign(
            ref=self._ids.handle,
            begin=[start],
            end=[end],
            strides=tf.ones([1], tf.int64),
            value=ids,
        )
        self._count.assign(end)

    def _stamp_for(self, call: tf.Tensor) -> tf.Tensor:
        count = self._count.read_value()
        places = tf.range(tf.minimum(count, _WITNESSES)) * _STRIDE % tf.maximum(count, 1)
        witnesses = tf.gather(self._ids, places)  # A read would copy them all.
        checksum = tf.reduce_sum(tf.abs(tf.gather(self._total, witnesses)))
        return tf.stack([tf.cast(call, tf.float64), tf.cast(checksum, tf.float64)])


def has_nonzero(values: tf.Tensor, axes: list[int] | None = None) -> tf.Tensor:
    """Without a temporary of their size. NaN counts."""
    return ~((tf.reduce_max(values, axes) <= 0) & (tf.reduce_min(values, axes) >= 0))


def nonzero_rows(total: tf.Variable) -> tf.Tensor:
    in_use = has_nonzero(tf.convert_to_tensor(total), list(range(1, total.shape.rank)))
    return tf.where(in_use)[:, 0]
