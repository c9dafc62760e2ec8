"""The ops of the lookups, the losses and scatter-add, in the form that an export can hold."""

from typing import Any

import tensorflow as tf

from tf_ops.python import gen_nn_ops, gen_state_ops
from tf_ops.python.compat import private_tf_calls
from tf_ops.python.compat.private_tf_calls import Input
from tf_ops.python.nn import cross_entropy_by_stock as losses
from tf_ops.python.nn import embedding_by_stock as lookups
from tf_ops.python.nn.portable import Portable

embedding_bag = Portable(gen_nn_ops.embedding_bag, lookups.embedding_bag)
resource_embedding_bag = Portable(gen_nn_ops.resource_embedding_bag, lookups.embedding_bag)
embedding_bag_grad = Portable(gen_nn_ops.embedding_bag_grad, lookups.embedding_bag_grad)
embedding_bag_weights_grad = Portable(
    gen_nn_ops.embedding_bag_weights_grad, lookups.embedding_bag_weights_grad
)
resource_embedding_bag_weights_grad = Portable(
    gen_nn_ops.resource_embedding_bag_weights_grad, lookups.embedding_bag_weights_grad
)

cross_entropy = Portable(gen_nn_ops.cross_entropy, losses.cross_entropy)
cross_entropy_grad = Portable(gen_nn_ops.cross_entropy_grad, losses.cross_entropy_grad)
cross_entropy_v2 = Portable(gen_nn_ops.cross_entropy_v2, losses.cross_entropy_v2)
cross_entropy_grad_v2 = Portable(gen_nn_ops.cross_entropy_grad_v2, losses.cross_entropy_grad)
cross_entropy_and_grad = Portable(gen_nn_ops.cross_entropy_and_grad, losses.cross_entropy_and_grad)


def _scatter_add(resource: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, **_: Any) -> Any:
    return tf.raw_ops.ResourceScatterAdd(resource=resource, indices=indices, updates=updates)


resource_scatter_add = Portable(gen_state_ops.resource_scatter_add, _scatter_add)


def scatter_add(
    ref: tf.Tensor, indices: Any, updates: tf.Tensor, use_locking: bool, name: str | None
) -> tf.Tensor:
    """No function can take a ref variable, so stock's node itself stands for our op."""
    inputs = [tf.convert_to_tensor(each) for each in (ref, indices, updates)]

    def ours(like: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
        variable = tf.raw_ops.VariableV2(shape=like.shape, dtype=like.dtype)
        return gen_state_ops.scatter_add(variable, *others, use_locking)

    sample = private_tf_calls.trace("scatter_add", ours, list(map(Input.of, inputs))).outputs[0].op
    result = tf.raw_ops.ScatterAdd(
        ref=ref, indices=inputs[1], updates=updates, use_locking=use_locking, name=name
    )
    private_tf_calls.mark(result.op, sample)
    return result
