"""Clipping by norm, as a factor for each gradient that the update op applies on its way."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python import devices, gen_training_ops
from tf_ops.python.step import Gradient, PerVariable, float64, local_values, split


def squared_norms(grads: Sequence[Gradient], variables: Sequence[Any], scale: Any) -> tf.Tensor:
    """A float64 vector: the squared norm of each `scale * grad`, with repeated rows summed."""
    by_device: dict[str, list[int]] = defaultdict(list)
    for position, variable in enumerate(variables):
        by_device[local_values(variable)[0].device].append(position)
    parts = []
    for device, positions in by_device.items():
        pieces = {i: split(local_values(grads[i])[0]) for i in positions}
        with tf.device(device):
            parts.append(
                devices.run(
                    gen_training_ops.squared_norms,
                    device,
                    grad=[values for values, _ in pieces.values()],
                    indices=[indices for _, indices in pieces.values() if indices is not None],
                    scale=float64(scale),
                    rows=[-1 if pieces[i][1] is None else variables[i].shape[0] for i in positions],
                )
            )
    if len(parts) == 1:
        return parts[0]
    order = [position for positions in by_device.values() for position in positions]
    return tf.gather(tf.concat(parts, 0), sorted(range(len(order)), key=order.__getitem__))


def scale_each(squares: tf.Tensor, limit: Any, scale: Any) -> PerVariable:
    """`scale`, less for each gradient whose norm is above `limit`."""
    return PerVariable(scale * _factor(tf.sqrt(squares), limit))


def scale_all(squares: tf.Tensor, limit: Any, scale: Any) -> tf.Tensor:
    """`scale`, less if the norm of all gradients is above `limit`, and NaN if that is infinite."""
    norm = tf.sqrt(tf.reduce_sum(squares))
    return scale * _factor(norm, limit) + (norm - norm)


def _factor(norm: tf.Tensor, limit: Any) -> tf.Tensor:
    limit = float64(limit)
    return limit / tf.maximum(norm, limit)
