"""Clipping by norm, as a factor for each gradient that the update op applies on its way."""

from collections import defaultdict
from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python import gen_training_ops
from tf_ops.python.optim.options import PerVariable
from tf_ops.python.runtime import batching, devices
from tf_ops.python.runtime.distribute import local_values
from tf_ops.python.runtime.dtypes import float64
from tf_ops.python.runtime.gradients import is_sparse, kind_of, split
from tf_ops.python.runtime.types import Gradient, Scalar, Variables

_ANY_ROWS = 2**31  # For a variable whose shape is not fixed. The update checks the indices.


def squared_norms(grads: Sequence[Gradient], variables: Variables, scale: Scalar) -> tf.Tensor:
    """A float64 vector: the squared norm of each `scale * grad`, with repeated rows summed."""
    by_device: dict[tuple[str, int | None], list[int]] = defaultdict(list)
    for position, variable in enumerate(variables):
        device = local_values(variable)[0].device
        is_apart = is_sparse(grads[position]) and devices.falls_back(device)  # As in the update.
        by_device[device, position if is_apart else None].append(position)
    parts = []
    for (device, _), positions in by_device.items():
        own_grads = [local_values(grads[i])[0] for i in positions]
        own_variables = [variables[i] for i in positions]
        for part in batching.cut(own_variables, list(map(kind_of, own_grads))):
            parts.append(_squared_norms_on(device, own_grads[part], own_variables[part], scale))
    if len(parts) == 1:
        return parts[0]
    order = [position for positions in by_device.values() for position in positions]
    return tf.gather(tf.concat(parts, 0), sorted(range(len(order)), key=order.__getitem__))


def _squared_norms_on(
    device: str, grads: Sequence[Gradient], variables: Variables, scale: Scalar
) -> tf.Tensor:
    pieces = list(map(split, grads))
    if pieces[0][1] is not None:
        pieces[0] = devices.padded(*pieces[0], device)
    rows = [
        -1 if indices is None else _ANY_ROWS if var.shape[0] is None else var.shape[0]
        for (_, indices), var in zip(pieces, variables, strict=True)
    ]
    with tf.device(device):
        return devices.run(
            gen_training_ops.squared_norms,
            device,
            grad=[values for values, _ in pieces],
            indices=[indices for _, indices in pieces if indices is not None],
            scale=float64(scale),
            rows=rows,
        )


def scale_each(squares: tf.Tensor, limit: Scalar, scale: Scalar) -> PerVariable:
    """`scale`, less for each gradient whose norm is above `limit`."""
    return PerVariable(scale * _factor(tf.sqrt(squares), limit))


def scale_all(squares: tf.Tensor, limit: Scalar, scale: Scalar) -> tf.Tensor:
    """`scale`, less if the norm of all gradients is above `limit`, and NaN if that is infinite."""
    norm = tf.sqrt(tf.reduce_sum(squares))
    return scale * _factor(norm, limit) + (norm - norm)


def _factor(norm: tf.Tensor, limit: Scalar) -> tf.Tensor:
    limit = float64(limit)
    return tf.where(norm <= limit, float64(1.0), limit / norm)
