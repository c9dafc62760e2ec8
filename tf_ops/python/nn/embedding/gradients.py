"""The gradients of the pooled lookups."""

from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.nn.embedding import ops
from tf_ops.python.runtime import devices
from tf_ops.python.runtime.gradients import densify
from tf_ops.python.runtime.types import Config, Gradient

tf.no_gradient("TfOps>SparseToBags")
private_tf.register_read_only("TfOps>ResourceEmbeddingBag")
private_tf.register_read_only("TfOps>ResourceEmbeddingBagWeightsGrad")


OPTIONS = ("ragged", "weighted", "combiner", "padding_id", "from_end")


def options_of(op: tf.Operation) -> Config:
    return {name: op.get_attr(name) for name in OPTIONS}


def _wants_weights(op: tf.Operation) -> bool:
    return op.get_attr("weighted") and not private_tf.skips_input(op, 3)


def _by_table(
    op: tf.Operation, upstream: tf.Tensor, bags: Sequence[tf.Tensor], options: Config
) -> tf.IndexedSlices | None:
    """It takes no handle, so only a device of its own keeps it beside the table, as `op` is."""
    if private_tf.skips_input(op, 0):
        return None
    table, device = op.inputs[0], op.outputs[0].device
    is_resource = table.dtype == tf.resource
    shape = private_tf.shape_behind(table) if is_resource else tf.shape(table, tf.int64)
    rows = shape[0]
    with devices.on(device):
        slices = ops.embedding_bag_grad(upstream, *bags, rows, **options)
    # Stock's gradients have an int32 shape, and `tf.cond` needs that of both branches alike.
    sizes = tf.get_static_value(shape)
    is_huge = sizes is not None and max(sizes) > tf.int32.max
    return tf.IndexedSlices(*slices, shape if is_huge else tf.cast(shape, tf.int32))


@tf.RegisterGradient("TfOps>EmbeddingBag")
@tf.RegisterGradient("TfOps>ResourceEmbeddingBag")
def _embedding_bag(op: tf.Operation, upstream: tf.Tensor) -> list[Gradient | None]:
    table, *bags = op.inputs
    if isinstance(upstream, tf.IndexedSlices):  # `convert_to_tensor` would warn of its size.
        upstream = densify(upstream, op.outputs[0])
    upstream, is_resource = tf.convert_to_tensor(upstream), table.dtype == tf.resource
    by_table, by_weights = _by_table(op, upstream, bags, options_of(op)), None
    if _wants_weights(op):
        run = (
            ops.resource_embedding_bag_weights_grad
            if is_resource
            else ops.embedding_bag_weights_grad
        )
        by_weights = run(table, *bags, upstream, **options_of(op))
    return [by_table, None, None, by_weights]


@tf.RegisterGradient("TfOps>EmbeddingBagGrad")
def _embedding_bag_grad(
    op: tf.Operation, by_values: tf.Tensor, _: tf.Tensor
) -> list[Gradient | None]:
    """A lookup again, in a table whose rows are the slices."""
    upstream, ids, splits, weights, rows = op.inputs
    options, by_values = options_of(op), tf.convert_to_tensor(by_values)
    flat = tf.cast(tf.reshape(ids, [-1]), tf.int64)
    positions = tf.searchsorted(op.outputs[1], tf.where(flat < 0, flat + rows, flat))
    for padding_id in options["padding_id"]:
        positions = tf.where(tf.equal(flat, padding_id), -1, positions)
    bags = tf.reshape(positions, tf.shape(ids)), splits, weights
    options |= {"padding_id": [-1], "from_end": False}
    by_weights = None
    if _wants_weights(op):
        by_weights = ops.embedding_bag_weights_grad(by_values, *bags, upstream, **options)
    return [ops.embedding_bag(by_values, *bags, **options), None, None, by_weights, None]


@tf.RegisterGradient("TfOps>EmbeddingBagWeightsGrad")
@tf.RegisterGradient("TfOps>ResourceEmbeddingBagWeightsGrad")
def _embedding_bag_weights_grad(op: tf.Operation, grad: tf.Tensor) -> list[Gradient | None]:
    """The incoming gradient takes the place of the weights."""
    table, ids, splits, _, upstream = op.inputs
    bags, options = (ids, splits, tf.convert_to_tensor(grad)), options_of(op) | {"weighted": True}
    if table.dtype == tf.resource:
        by_upstream = ops.resource_embedding_bag(table, *bags, upstream.dtype, **options)
    else:
        by_upstream = ops.embedding_bag(table, *bags, **options)
    return [_by_table(op, upstream, bags, options), None, None, None, by_upstream]
