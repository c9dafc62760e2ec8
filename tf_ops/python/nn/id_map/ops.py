"""The op that finds rows, in the form that an export can hold, and under `tf.vectorized_map`."""

from collections.abc import Sequence

import tensorflow as tf

from tf_ops.python import gen_nn_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.nn.id_map import by_stock
from tf_ops.python.nn.portable import Portable

find = Portable(gen_nn_ops.id_map_find, by_stock.find)


def _find_for_all(
    op: tf.Operation, inputs: Sequence[private_tf.LoopInput], count: tf.Tensor
) -> list[tf.Tensor]:
    *handles, ids = inputs
    return [find(*(x.tensor for x in handles), ids.stacked(count), op.get_attr("padding_id"))]


tf.no_gradient("TfOps>IdMapFind")
private_tf.register_vectorized("TfOps>IdMapFind", _find_for_all)
private_tf.register_read_only("TfOps>IdMapFind")
private_tf.register_read_only("TfOps>IdMapNewcomers")
