"""Which rows of a table have had a gradient since its last update.

That lets accumulation cost what the batches do. It is a cache and no part of the stored state:
where it cannot vouch for itself, as after a restore, the rows whose sums are not zero take its
place.
"""

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.runtime.distribute import local_values

_WITNESSES = 64
_STRIDE = 2_654_435_761  # A prime, so that the witnesses do not all fall on one column of the ids.


class PendingRows:
    """Each method takes `call`, the number of calls of `apply` before this one."""

    def __init__(self, total: tf.Variable) -> None:
        self._total = local_values(total)[0]
        with tf.init_scope(), tf.device(self._total.device):
            self._ids = private_tf.plain_variable(tf.zeros([0], tf.int64), [None])
            # The call that the ids are for, and a checksum that tells a restore to the same call.
            self._stamp = private_tf.plain_variable(tf.constant([-1.0, 0.0], tf.float64))

    @staticmethod
    def is_possible() -> bool:
        """XLA needs fixed shapes, workers would race, and an export would need it stored."""
        has_servers = isinstance(
            tf.distribute.get_strategy(), tf.distribute.ParameterServerStrategy
        )
        is_v1_graph = not tf.compat.v1.executing_eagerly_outside_functions()
        return not (private_tf.in_xla() or has_servers or is_v1_graph or private_tf.is_saving())

    def read(self, call: tf.Tensor) -> tf.Tensor:
        """With repeats. Call it before this call's gradient is added."""
        ids = self._ids.read_value()
        stamp = self._stamp_for(ids, call)
        is_same = tf.reduce_all(tf.equal(self._stamp, stamp))

        def from_sums() -> tf.Tensor:
            kept = ids[: tf.where(is_same, tf.size(ids), 0)]
            return tf.concat([kept, nonzero_rows(self._total)], 0)

        # Witnesses that are all zero would be so after most restores too.
        is_valid = is_same & (tf.not_equal(stamp[1], 0) | tf.equal(tf.size(ids), 0))
        return tf.cond(is_valid, lambda: ids, from_sums)

    def write(self, ids: tf.Tensor, call: tf.Tensor) -> None:
        """For the next call, once this one has changed the sums."""
        self._ids.assign(ids)
        self._stamp.assign(self._stamp_for(ids, call + 1))

    def _stamp_for(self, ids: tf.Tensor, call: tf.Tensor) -> tf.Tensor:
        count = tf.size(ids, tf.int64)
        places = tf.range(tf.minimum(count, _WITNESSES)) * _STRIDE % tf.maximum(count, 1)
        checksum = tf.reduce_sum(tf.abs(tf.gather(self._total, tf.gather(ids, places))))
        return tf.stack([tf.cast(call, tf.float64), tf.cast(checksum, tf.float64)])


def has_nonzero(values: tf.Tensor, axes: list[int] | None = None) -> tf.Tensor:
    """Without a temporary of their size. NaN counts."""
    return ~((tf.reduce_max(values, axes) <= 0) & (tf.reduce_min(values, axes) >= 0))


def nonzero_rows(total: tf.Variable) -> tf.Tensor:
    return tf.where(has_nonzero(tf.convert_to_tensor(total), list(range(1, total.shape.rank))))[
        :, 0
    ]
