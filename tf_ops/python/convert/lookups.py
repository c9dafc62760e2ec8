"""Runs stock's lookups, and the pooling after them, on our op.

An `Embedding` returns its rows as ever, and we note their ids. A layer that pools exactly those
rows then pools from the table instead. If nothing else uses the rows, the graph does not form them.
"""

import contextlib
from types import ModuleType
from typing import NamedTuple

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras, private_tf
from tf_ops.python.compat.overrides import package_of
from tf_ops.python.nn import interception
from tf_ops.python.nn.embedding.bags import Bags
from tf_ops.python.nn.embedding.pooling import Pooler
from tf_ops.python.nn.embedding.table import Table
from tf_ops.python.runtime import copy_on_read
from tf_ops.python.runtime.types import AnyTensor

_PADDING = tf.int32.min  # No table that int32 ids can address has this row, counted from its end.


class _Rows(NamedTuple):
    """What an `Embedding` has returned for a matrix of ids."""

    rows: tf.Tensor
    table: Table
    ids: tf.Tensor


class Lookups:
    """For one trace of a step."""

    def __init__(self, layers: list[keras.Layer], stock: ModuleType, training: bool = True) -> None:
        self._is_keras_3, self._training = stock is keras, training
        free = [each for each in layers if not interception.has_replaced_call(each)]
        plain = [x for x in free if type(x).call is stock.layers.Embedding.call]
        self.embeddings = [x for x in plain if not self.why_left(x)]
        self.reducing = [x for x in free if is_keras_rs_layer(x) and not self.why_left(x)]
        pools = stock.layers.GlobalAveragePooling1D.call
        self.averages = [
            x for x in free if type(x).call is pools and x.data_format == "channels_last"
        ]
        self.reductions = {op: name for x in layers for op, name in private_keras.reductions_in(x)}
        self._noted: dict[int, _Rows] = {}
        self._graph = tf.compat.v1.get_default_graph()

    def why_left(self, layer: keras.Layer) -> tuple[str, str] | None:
        """The reason, and the cure."""
        if getattr(layer, "lora_rank", None) or getattr(layer, "quantization_mode", None):
            return "It has LoRA or is quantized.", ""
        if is_keras_rs_layer(layer) and layer.mask_zero:
            note = "With mask_zero it pools id 0 too. Our twin would not, and so would differ."
            return note, "For a new model, use tf_ops.layers.EmbedReduce."
        if not self._is_keras_3 and private_keras.looks_up_by_product(layer):
            return "It multiplies by one-hot ids.", "Remove use_one_hot_matmul."
        return None

    def replacing(self) -> contextlib.AbstractContextManager[None]:
        return interception.intercepting(
            [
                *((layer, self._look_up) for layer in self.embeddings),
                *((layer, self._as_keras_rs) for layer in self.reducing),
                *((layer, self._average) for layer in self.averages),
                *((operation, self._reduce) for operation in self.reductions),
            ]
        )

    def _is_in_the_step(self) -> bool:
        """The trace of a tf.function inside it may also serve `predict`."""
        return not tf.executing_eagerly() and tf.compat.v1.get_default_graph() is self._graph

    def _as_keras_rs(
        self, layer: keras.Layer, inputs: AnyTensor, weights: AnyTensor | None = None
    ) -> AnyTensor:
        if not self._is_in_the_step() or not _is_alike(inputs, weights):
            return type(layer).call(layer, inputs, weights)
        dtype, table = layer.compute_dtype, Table(layer.embeddings, autocast=False)
        if weights is not None:
            dtype = keras.backend.result_type(dtype, weights.dtype)
        return tf.cast(Pooler(layer.combiner).pool(table, inputs, weights), dtype)

    def _look_up(self, layer: keras.Layer, inputs: AnyTensor) -> AnyTensor:
        if not self._is_in_the_step() or not isinstance(inputs, tf.Tensor):
            return type(layer).call(layer, inputs)
        table = Table(layer.embeddings, autocast=False)
        ids = inputs if inputs.dtype in (tf.int32, tf.int64) else tf.cast(inputs, tf.int32)
        may_be_pooled = ids.shape.rank == 2 and bool(self.averages or self.reductions)
        if not self._is_keras_3:
            rows = type(layer).call(layer, inputs)
        elif may_be_pooled and ids.shape[1] != 1 and not copy_on_read.is_on(table.shards[0]):
            # Unlike our op, these drop out of the graph if the rows go unused.
            from_start = tf.where(ids < 0, ids + layer.input_dim, ids)
            rows = tf.cast(tf.gather(table.shards[0].value(), from_start), layer.compute_dtype)
        else:
            return tf.cast(table.pool(Bags(ids[..., None], from_end=True)), layer.compute_dtype)
        if may_be_pooled and isinstance(rows, tf.Tensor):
            self._noted[id(rows)] = _Rows(rows, table, ids)
        return rows

    def _average(
        self, layer: keras.Layer, inputs: AnyTensor, mask: tf.Tensor | None = None
    ) -> AnyTensor:
        noted = self._find(inputs)
        is_plain = mask is None or (mask.dtype == tf.bool and mask.shape.rank == 2)
        if noted is None or not is_plain:
            return type(layer).call(layer, inputs, mask)
        return self._pool(noted, "mean", layer.keepdims, mask)

    def _reduce(self, operation: keras.Operation, x: AnyTensor) -> AnyTensor:
        noted = self._find(x)
        if noted is None or tf.nest.flatten(operation.axis) not in ([1], [-2]):
            return type(operation).call(operation, x)
        return self._pool(noted, self.reductions[operation], operation.keepdims)

    def _find(self, rows: AnyTensor) -> _Rows | None:
        """Only if no tape but the step's watches them. Another may ask for their gradient."""
        noted = self._noted.get(id(rows))
        return noted if noted and private_tf.count_tapes(rows) == self._training else None

    def _pool(
        self, noted: _Rows, combiner: str, keepdims: bool, mask: tf.Tensor | None = None
    ) -> tf.Tensor:
        """As in stock, the mean of no rows is not a number."""
        ids = noted.ids if mask is None else tf.where(mask, noted.ids, _PADDING)
        pooled = noted.table.pool(Bags(ids, padding_id=_PADDING, from_end=self._is_keras_3))
        if combiner == "mean" and mask is None:
            pooled /= tf.cast(tf.shape(ids)[1], pooled.dtype)
        elif combiner == "mean":
            pooled /= tf.reduce_sum(tf.cast(mask, pooled.dtype), 1, keepdims=True)
        return tf.cast(pooled[:, None] if keepdims else pooled, noted.rows.dtype)


def is_keras_rs_layer(layer: keras.Layer) -> bool:
    """Without importing keras-rs."""
    owner = next(cls for cls in type(layer).__mro__ if "call" in vars(cls))
    return (package_of(owner), owner.__name__) == ("keras_rs", "EmbedReduce")


def _is_alike(ids: AnyTensor, weights: AnyTensor | None) -> bool:
    """Whether our twin gives keras-rs's result. Sparse ids may have weights in their gaps."""
    if ids.shape.rank is None or weights is None:
        return ids.shape.rank is not None
    is_same_kind = type(ids) is type(weights) and not isinstance(ids, tf.SparseTensor)
    return is_same_kind and ids.shape[1:] == weights.shape[1:]
