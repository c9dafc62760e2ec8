"""Replicas: the sums of their gradients, and the copies of their variables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.runtime.types import Gradient, TensorLike


def with_summed_gradients(
    step: Callable[[list[Gradient], list[tf.Variable]], Any],
    grads: Sequence[Gradient],
    variables: Sequence[tf.Variable],
) -> Any:
    """Calls step(sums, variables), once for all replicas where the strategy allows that.

    Sparse gradients stay sparse. In a cross-replica context the gradients count as summed.
    """
    replica = tf.distribute.get_replica_context()
    if not tf.distribute.has_strategy() or replica is None:
        return step(list(grads), list(variables))
    if not private_tf.needs_merge_call():
        return step(replica.all_reduce(tf.distribute.ReduceOp.SUM, list(grads)), list(variables))

    def reduce_and_step(strategy: tf.distribute.Strategy, replica_grads: list[Gradient]) -> Any:
        pairs = list(zip(replica_grads, variables, strict=True))
        sums = strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, pairs) if pairs else []
        return step(list(sums), list(variables))

    return replica.merge_call(reduce_and_step, args=(list(grads),))


def once_for_all_replicas(step: Callable[..., Any], *args: object) -> Any:
    """Calls step(*args), with each argument's values on all replicas, where the strategy allows."""
    replica = tf.distribute.get_replica_context()
    if not tf.distribute.has_strategy() or replica is None or not private_tf.needs_merge_call():
        return step(*args)
    return replica.merge_call(lambda _, *merged: step(*merged), args=args)


def is_one_of_several_replicas() -> bool:
    replica = tf.distribute.get_replica_context()
    return replica is not None and replica.num_replicas_in_sync > 1


def with_gathered(use: Callable[[tf.Tensor], None], vector: tf.Tensor) -> None:
    """Calls `use` once in each process, with the vectors of all replicas joined in their order."""
    if not is_one_of_several_replicas():
        return use(vector)

    def join(strategy: tf.distribute.Strategy, vectors: tf.Tensor) -> None:
        own = strategy.experimental_local_results(vectors)
        with tf.device("/CPU:0"):
            are_all = len(own) == strategy.num_replicas_in_sync
            use(tf.concat(own, 0) if are_all else strategy.gather(vectors, 0))

    tf.distribute.get_replica_context().merge_call(join, args=(tf.identity(vector),))


def joined_from_own(x: tf.Tensor) -> tf.Tensor:
    """The rows of all replicas, beginning with this one's. Their numbers may differ."""
    if not is_one_of_several_replicas():
        return x
    replica = tf.distribute.get_replica_context()
    counts, every = (replica.all_gather(each, 0) for each in (tf.shape(x, tf.int64)[:1], x))
    before = tf.reduce_sum(counts[: replica.replica_id_in_sync_group])
    return tf.ensure_shape(tf.concat([every[before:], every[:before]], 0), [None, *x.shape[1:]])


def asynchronous_workers() -> int:
    """How many step without waiting for each other, under the strategy in scope."""
    strategy = tf.distribute.get_strategy()
    if not isinstance(strategy, tf.distribute.ParameterServerStrategy):
        return 0
    return private_tf.count_workers(strategy)


def local_values(value: Any) -> Sequence[Any]:
    """The copies of a mirrored variable or gradient that this context may touch."""
    if isinstance(value, tf.distribute.DistributedValues) and _sees_all_replicas():
        return value.values
    return (value,)


def copies_of(var: tf.Variable) -> Sequence[tf.Variable]:
    """All of a variable's copies, in any context."""
    return var.values if isinstance(var, tf.distribute.DistributedValues) else (var,)


def assign_to_copies(var: tf.Variable, value: TensorLike) -> None:
    """In any context, and whatever the variable's aggregation."""
    for copy in copies_of(var):
        with tf.device(copy.device):
            tf.raw_ops.AssignVariableOp(resource=copy.handle, value=tf.cast(value, copy.dtype))


def shards_of(var: tf.Variable) -> Sequence[tf.Variable]:
    return var.variables if private_tf.is_sharded(var) else (var,)


def assign_to_shards(shards: Sequence[tf.Variable], value: np.ndarray) -> None:
    if len(shards) == 1:  # It may be a scalar.
        return assign_to_copies(shards[0], value)
    ends = np.cumsum([shard.shape[0] for shard in shards])
    for shard, part in zip(shards, np.split(value, ends[:-1]), strict=True):
        assign_to_copies(shard, part)


def _sees_all_replicas() -> bool:
    return tf.distribute.in_cross_replica_context() and not private_tf.in_update_context()


def by_device(var: tf.Variable, *others: object) -> list[tuple[tf.Variable, list[Any]]]:
    """Each copy of a variable, with the copies of `others` that go with it."""
    copies, columns = local_values(var), [local_values(other) for other in others]
    return [
        (copy, [column[i] if len(column) == len(copies) else column[0] for column in columns])
        for i, copy in enumerate(copies)
    ]
