"""The Keras 3 layer on a table that is keyed by raw ids."""

import functools
from typing import Any

import keras
import tensorflow as tf

from tf_ops.python.compat import private_keras
from tf_ops.python.nn import raw_ids
from tf_ops.python.nn.embedding.table import Table
from tf_ops.python.nn.id_map import by_stock, layout
from tf_ops.python.nn.id_map.layer import Dynamic
from tf_ops.python.runtime.keras_names import register
from tf_ops.python.runtime.types import AnyTensor, Shape


@register
class DynamicEmbedding(Dynamic, keras.layers.Layer):
    """An embedding table that is keyed by raw ids. Training admits new ids and evicts old ones.

    Call it with dense, ragged or sparse ids, and perhaps a weight for each. Any int64 is an id. So
    is any string, which it holds as `tf.strings.to_hash_bucket_fast(string, 2**63 - 1)`. Ids that
    it does not hold share one vector, and so does an id in the step that admits it. Evaluation and
    prediction never change it. To evict, it needs one of our Keras 3 or Keras 2 optimizers.

    Args:
        capacity: How many ids it can hold, at most 2,000,000,000.
        output_dim: The length of a vector.
        combiner: None gives a vector for each id. "mean", "sum" and "sqrtn" pool the last axis,
            unless it is the only one.
        min_count: Training admits an id once it has seen it so often, at most 1,000.
        evict: Whose row a new id takes when the table is full: that of the least frequently used
            id ("lfu") or the least recently used ("lru"). With None the new id is refused.
        max_age: An id is evicted once it was last used more than so many steps ago.
        padding_id: An id that is never admitted, does not count in a bag, and is masked.
        vocabulary: Ids to hold from the start, or a pair of those and their vectors.
        embeddings_initializer: It draws 1,024 vectors. Each quarter of a new id's vector comes
            from one of those.
        kwargs: Those of any layer.

    Attributes:
        rows: The table's variable, with `capacity + 1` rows. Row 0 is the shared vector.

    Example:
        >>> table = tf_ops.layers.DynamicEmbedding(1000, 8, combiner="mean")
        >>> ids = keras.Input([2], dtype="int64")
        >>> model = keras.Sequential([ids, table, keras.layers.Dense(1)])
        >>> model.compile(tf_ops.optimizers.Adam(lazy=True), "mse")
        >>> _ = model.fit(tf.constant([[7, 10**15], [7, -3]]), tf.ones(2), verbose=0)
        >>> table.stats()["held"]
        3
    """

    _keras = keras

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if self.trainable and private_keras.is_used_by_keras_2([*args, *kwargs.values()]):
            raise TypeError(
                "tf_ops.layers.DynamicEmbedding is a Keras 3 layer, whose table a Keras 2 model "
                "would not train. Use tf_ops.keras2.layers.DynamicEmbedding."
            )
        return super().__call__(*args, **kwargs)

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.built:
            with private_keras.making_variables_now():
                self._make_variables()

    def call(
        self, inputs: AnyTensor, weights: AnyTensor | None = None, training: bool | None = None
    ) -> AnyTensor:
        if not private_keras.is_stateless():
            return self._look_up(inputs, weights, training)
        if private_keras.is_symbolic():  # Under a strategy, Keras averages the ids for this call.
            return self._for_its_shape(inputs, weights)
        if training and self.trainable:
            raise ValueError(
                f"{self.name} admits ids in place, so `stateless_call` cannot train it."
            )
        arrays = {name: tf.convert_to_tensor(getattr(self, name)) for name in layout.NAMES}
        find = functools.partial(by_stock.find, padding_id=self._options.padding, **arrays)
        rows = raw_ids.on_values(lambda each: find(ids=raw_ids.as_integers(each)), inputs)
        return self._vectors_in(Table(self.rows, autocast=False), rows, weights)

    def compute_mask(self, inputs: AnyTensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        if isinstance(inputs, tf.Tensor):
            return self._mask_of(inputs, tf.not_equal, tf.reduce_any)
        is_dense = isinstance(inputs, keras.KerasTensor) and not (inputs.sparse or inputs.ragged)
        if is_dense and inputs.dtype != "string":  # Those get their mask when the model runs.
            return self._mask_of(inputs, keras.ops.not_equal, keras.ops.any)
        return None

    def compute_output_shape(self, input_shape: Shape) -> tuple[Any, ...]:
        return self._output_shape(input_shape)

    def compute_output_spec(
        self, inputs: AnyTensor, weights: AnyTensor | None = None, training: bool | None = None
    ) -> keras.KerasTensor:
        self._check_input(inputs.dtype)
        shape = self._output_shape(inputs.shape)
        is_ragged = getattr(inputs, "ragged", False) and len(shape) > 2
        return keras.KerasTensor(shape, self.compute_dtype, ragged=is_ragged)
