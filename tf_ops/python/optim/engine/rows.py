"""Reads and writes some rows of a variable and of its slots, at the cost of those rows alone.

It uses our ops. Stock's gather and scatter would make every later read of the variable copy it.
"""

from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python import gen_nn_ops
from tf_ops.python.optim import step
from tf_ops.python.optim.engine.call import Call
from tf_ops.python.optim.engine.variables import AnyVariable
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime import devices
from tf_ops.python.runtime.distribute import copies_of
from tf_ops.python.runtime.dtypes import as_ids, compute_dtype
from tf_ops.python.runtime.types import TensorLike, Write


def why_not_resettable(call: Call, var: tf.Variable) -> str | None:
    """As far as the variable's slots tell."""
    slots = [slot for slot, _ in call.slots.of(var)]
    if call.algorithm.couples_variables or any(x.extent in ("variable", "factor") for x in slots):
        return "its state mixes them with the other rows"
    return next((f"its slot {x.name!r} is not one of ours" for x in slots if x.first is None), None)


def check_resettable(
    owner: str, state: Sequence[AnyVariable], call: Call, var: tf.Variable
) -> None:
    problems = list(filter(None, [why_not_resettable(call, var)]))
    problems += [
        f"its variable {array.name!r} is not one of ours, and may hold state for them"
        for array in call.slots.unlisted(state)
        if len(array.shape) and var.shape[:1] == array.shape[:1]
    ]
    if not var.shape.rank or not var.dtype.is_floating:
        problems.append("that variable is a scalar, or does not hold floats")
    replica = tf.distribute.get_replica_context()
    if replica is not None and replica.num_replicas_in_sync > 1:
        problems.append("each replica would reset its own. Call it outside `strategy.run`")
    if problems:
        raise ValueError(f"{owner} cannot reset rows of {var.name}: {problems[0]}.")


def as_slices(var: tf.Variable, ids: TensorLike, values: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
    """A vector of ids, and a row for each that is rounded as the variable will hold it."""
    ids = as_ids(ids)
    if not ids.dtype.is_integer or ids.shape.rank not in (1, None):
        raise ValueError(
            f"`rows` must be a vector of integers, but is {ids.dtype.name} of shape {ids.shape}."
        )
    values = tf.cast(tf.convert_to_tensor(values, dtype_hint=var.dtype), var.dtype)
    known = ids.shape.with_rank(1).concatenate(var.shape[1:])
    if values.shape.rank != 0 and not values.shape.is_compatible_with(known):
        raise ValueError(f"`values` must be a number or of shape {known}, but is {values.shape}.")
    if ids.shape.rank is None:
        ids = tf.ensure_shape(ids, [None], "rows_must_be_a_vector")
    shape = tf.concat([tf.shape(ids), tf.shape(var)[1:]], 0)
    if values.shape.rank != 0 and not (known.is_fully_defined() and values.shape == known):
        given = tf.shape(values)
        padded = tf.concat([given, tf.fill([tf.size(shape)], -1)], 0)[: tf.size(shape)]
        fits = tf.equal(tf.size(given), 0) | tf.reduce_all(tf.equal(padded, shape))
        problem = ["`values` must be a number or of shape", shape, "but is", given]
        with tf.control_dependencies([tf.debugging.Assert(fits, problem)]):
            values = tf.identity(values)
    return tf.cast(ids, tf.int64), tf.broadcast_to(tf.cast(values, compute_dtype(var.dtype)), shape)


def assign(targets: Sequence[tuple[tf.Variable, tf.Tensor]], ids: tf.Tensor) -> None:
    """Gives each variable its values in those rows. Of a repeated id the last counts.

    On the CPU, an id out of range raises before anything is written.
    """
    order = tf.argsort(ids, stable=True)
    ids = tf.gather(ids, order)
    is_last = tf.concat([tf.not_equal(ids[:-1], ids[1:]), tf.ones_like(ids[:1], tf.bool)], 0)
    slices = []
    for var, values in targets:
        flags = tf.reshape(is_last, [-1] + [1] * (var.shape.rank - 1))
        slices.append((var, tf.IndexedSlices(tf.where(flags, tf.gather(values, order), 0), ids)))
    write(slices)


def write(targets: Sequence[tuple[tf.Variable, tf.IndexedSlices]]) -> list[Write]:
    """Into all copies of each variable. The values of a repeated row are summed."""
    rule = Rule("assign").lazy()
    return step.apply([step.Update(rule, x, rows) for var, rows in targets for x in copies_of(var)])


def filled(var: tf.Variable, ids: tf.Tensor, value: float) -> tf.Tensor:
    """A row of that number for each id."""
    shape = tf.concat([tf.shape(ids), tf.shape(var)[1:]], 0)
    return tf.fill(shape, tf.constant(value, compute_dtype(var.dtype)))


def fill(var: tf.Variable, ids: tf.Tensor, value: float) -> list[Write]:
    """In all copies of a vector or a matrix. The ids ascend strictly."""
    copies, writes = copies_of(var), []
    if devices.is_gpu(copies[0].device):
        return write([(var, tf.IndexedSlices(filled(var, ids, value), ids))])
    for copy in copies:
        with tf.device(copy.device):
            writes.append(
                gen_nn_ops.id_map_fill_rows(copy.handle, ids, tf.constant(value, var.dtype))
            )
    return writes


def read(var: tf.Variable, ids: tf.Tensor) -> tf.Tensor:
    """Those rows of one copy of a variable."""
    with tf.device(var.device):
        return devices.run(
            gen_nn_ops.resource_embedding_bag,
            var.device,
            table=var.handle,
            ids=ids[:, None],
            splits=tf.constant([], tf.int64),
            weights=tf.constant([], compute_dtype(var.dtype)),
            T=var.dtype,
        )
