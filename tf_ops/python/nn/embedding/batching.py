"""The pooled lookups in forward mode, and under `tf.vectorized_map` and `jacobian`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.compat.private_tf import LoopInput
from tf_ops.python.nn.embedding import ops
from tf_ops.python.nn.embedding.gradients import OPTIONS, options_of
from tf_ops.python.runtime.types import Config


def _pool(table: tf.Tensor, *bags: object, dtype: tf.DType, **options: object) -> tf.Tensor:
    if table.dtype == tf.resource:
        return ops.resource_embedding_bag(table, *bags, dtype, **options)
    return ops.embedding_bag(table, *bags, **options)


def _options_among(attributes: Config) -> Config:
    options = {name: attributes[name] for name in OPTIONS}
    return options | {"padding_id": list(options["padding_id"])}


def _tangent(
    attributes: Config,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    tangents: Sequence[Any],
) -> list[tf.Tensor]:
    """The result is linear in the table, and in the weights."""
    (table, ids, splits, weights), (of_table, *_, of_weights) = inputs, tangents
    options = _options_among(attributes) | {"dtype": outputs[0].dtype}
    total = tf.zeros_like(outputs[0])
    if of_table is not None:
        total += _pool(tf.convert_to_tensor(of_table), ids, splits, weights, **options)
    if options["weighted"] and of_weights is not None:
        total += _pool(table, ids, splits, of_weights, **options)
    return [total]


def _tangent_by_weights(
    attributes: Config,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    tangents: Sequence[Any],
) -> list[tf.Tensor]:
    """The result is linear in the table, and in the upstream gradient."""
    (table, *bags, upstream), (of_table, *_, of_upstream) = inputs, tangents
    total = tf.zeros_like(outputs[0])
    for factors in (of_table, upstream), (table, of_upstream):
        if all(each is not None for each in factors):
            rows, per_bag = map(tf.convert_to_tensor, factors)
            options = _options_among(attributes)
            total += ops.embedding_bag_weights_grad(rows, *bags, per_bag, **options)
    return [total]


def _in_turn(
    call: Callable[..., Any], op: tf.Operation, inputs: Sequence[LoopInput], count: tf.Tensor
) -> list[tf.Tensor]:
    def one(i: tf.Tensor) -> list[tf.Tensor]:
        return tf.nest.flatten(call(*(x.tensor[i] if x.varies else x.tensor for x in inputs)))

    specs = [tf.TensorSpec(output.shape, output.dtype) for output in op.outputs]
    return tf.map_fn(one, tf.range(count[0]), fn_output_signature=specs)


def _pooled(op: tf.Operation, inputs: Sequence[LoopInput], count: tf.Tensor) -> list[tf.Tensor]:
    """Dense ids take the iterations as one more axis."""
    (table, ids, splits, weights), options = inputs, options_of(op)
    pool: Callable[..., tf.Tensor] = functools.partial(_pool, dtype=op.outputs[0].dtype, **options)
    if table.varies or options["ragged"]:
        return _in_turn(pool, op, inputs, count)
    given = weights.stacked(count) if options["weighted"] else weights.tensor
    return [pool(table.tensor, ids.stacked(count), splits.tensor, given)]


def _by_table(op: tf.Operation, inputs: Sequence[LoopInput], count: tf.Tensor) -> list[tf.Tensor]:
    """All iterations need as many slices, so each is filled up with zeros for the last row."""

    def call(upstream: tf.Tensor, ids: tf.Tensor, *others: tf.Tensor) -> list[tf.Tensor]:
        values, rows = ops.embedding_bag_grad(upstream, ids, *others, **options_of(op))
        if not inputs[1].varies and not inputs[2].varies:
            return [values, rows]
        size, found = tf.size(ids), tf.size(rows)
        rows = tf.concat([rows, tf.fill([size - found], others[-1] - 1)], 0)
        return [tf.math.unsorted_segment_sum(values, tf.range(found), size), rows]

    return _in_turn(call, op, inputs, count)


def _by_weights(op: tf.Operation, inputs: Sequence[LoopInput], count: tf.Tensor) -> list[tf.Tensor]:
    call = functools.partial(ops.embedding_bag_weights_grad, **options_of(op))
    return _in_turn(call, op, inputs, count)


def _to_bags(op: tf.Operation, inputs: Sequence[LoopInput], count: tf.Tensor) -> list[tf.Tensor]:
    call = functools.partial(ops.sparse_to_bags, by_first_axis=op.get_attr("by_first_axis"))
    return _in_turn(call, op, inputs, count)


for _name in ("TfOps>EmbeddingBag", "TfOps>ResourceEmbeddingBag"):
    private_tf.register_tangent(_name, _tangent)
    private_tf.register_vectorized(_name, _pooled)
private_tf.register_tangent("TfOps>EmbeddingBagWeightsGrad", _tangent_by_weights)
private_tf.register_vectorized("TfOps>EmbeddingBagGrad", _by_table)
private_tf.register_vectorized("TfOps>EmbeddingBagWeightsGrad", _by_weights)
private_tf.register_vectorized("TfOps>SparseToBags", _to_bags)
