"""The cross-entropy ops under `tf.vectorized_map` and `jacobian`: one op for all iterations."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_ops.python import gen_nn_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.compat.private_tf import LoopInput
from tf_ops.python.nn.cross_entropy import ops

_OPTIONS = ("class_weights", "label_smoothing", "soft_cap", "z_loss")


def _any_rank(
    run: Callable[..., Any], op: tf.Operation, inputs: Sequence[LoopInput], count: tf.Tensor
) -> list[tf.Tensor]:
    def call(tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        return tf.nest.flatten(run(*tensors, ignore_index=op.get_attr("ignore_index")))

    options = [i for i, (name, _) in enumerate(private_tf.op_inputs(op.type)) if name in _OPTIONS]
    if any(inputs[i].varies for i in options):  # The op takes one of each for all examples.
        stacked = [each.stacked(count) for each in inputs]
        return tf.map_fn(call, stacked, fn_output_signature=[out.dtype for out in op.outputs])
    return call([x.tensor if i in options else x.stacked(count) for i, x in enumerate(inputs)])


def _matrices(
    run: Callable[..., Any], op: tf.Operation, inputs: Sequence[LoopInput], count: tf.Tensor
) -> list[tf.Tensor]:
    """These ops take only matrices, so the iterations become more rows."""
    features, labels = (each.stacked(count) for each in inputs)
    if labels.dtype.is_floating:
        features, labels = map(_with_rank_3, (features, labels))
        shape = tf.broadcast_dynamic_shape(tf.shape(features), tf.shape(labels))
        features, labels = tf.broadcast_to(features, shape), tf.broadcast_to(labels, shape)
    shape = tf.shape(features)
    rows = [shape[0] * shape[1]]
    flat = (tf.reshape(x, tf.concat([rows, tf.shape(x)[2:]], 0)) for x in (features, labels))
    loss, backprop = run(*flat)
    return [tf.reshape(loss, shape[:2]), tf.reshape(backprop, shape)]


def _with_rank_3(x: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(x)
    return tf.reshape(x, tf.concat([shape[:1], tf.ones([3 - tf.rank(x)], tf.int32), shape[1:]], 0))


for _name, _convert, _run in [
    ("CrossEntropy", _any_rank, ops.cross_entropy),
    ("CrossEntropyGrad", _any_rank, ops.cross_entropy_grad),
    ("CrossEntropyV2", _any_rank, ops.cross_entropy_v2),
    ("CrossEntropyGradV2", _any_rank, ops.cross_entropy_grad_v2),
    ("CrossEntropyAndGrad", _any_rank, ops.cross_entropy_and_grad),
    ("SoftmaxCrossEntropyWithLogits", _matrices, gen_nn_ops.softmax_cross_entropy_with_logits),
    (
        "SparseSoftmaxCrossEntropyWithLogits",
        _matrices,
        gen_nn_ops.sparse_softmax_cross_entropy_with_logits,
    ),
]:
    private_tf.register_vectorized(f"TfOps>{_name}", functools.partial(_convert, _run))
