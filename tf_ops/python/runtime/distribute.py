"""Takes a step from each replica's gradients to one call with their sums."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.optim.step import Gradient


def with_summed_gradients(
    step: Callable[[list[Gradient], list[Any]], Any],
    grads: Sequence[Gradient],
    variables: Sequence[Any],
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
