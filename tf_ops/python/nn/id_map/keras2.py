"""The Keras 2 layer on a table that is keyed by raw ids."""

from typing import Any

import tensorflow as tf

import tf_ops.python.compat.needs_tf_keras  # noqa: F401 (says what to install)
from tf_ops.python.runtime.types import AnyTensor, Shape

# isort: split
import tf_keras

from tf_ops.python.compat import private_keras, private_tf_keras
from tf_ops.python.nn.id_map.layer import Dynamic


@tf_keras.saving.register_keras_serializable(package="tf_ops.keras2")
class DynamicEmbedding(Dynamic, tf_keras.layers.Layer):
    """`tf_ops.layers.DynamicEmbedding` for Keras 2. Parameter servers can shard its table."""

    _keras = tf_keras

    def __call__(self, *args: object, **kwargs: object) -> Any:
        given = [*args, *kwargs.values()]
        if self.trainable and private_keras.is_used_by_keras_3(given):
            raise TypeError(
                "tf_ops.keras2.layers.DynamicEmbedding is a Keras 2 layer, whose table a Keras 3 "
                "model would not train. Use tf_ops.layers.DynamicEmbedding."
            )
        ids: Any = kwargs.get("inputs", given[0])
        if hasattr(ids, "type_spec"):
            self._check_input(ids.dtype)
        return super().__call__(*args, **kwargs)

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.built:
            with tf.init_scope():
                self._make_variables()
            self.built = True

    def call(
        self, inputs: AnyTensor, weights: AnyTensor | None = None, training: bool | None = None
    ) -> AnyTensor:
        if private_tf_keras.is_building_by_a_call():
            return self._for_its_shape(inputs, weights)
        return self._look_up(inputs, weights, training)

    def compute_mask(self, inputs: AnyTensor, mask: tf.Tensor | None = None) -> tf.Tensor | None:
        spec = getattr(inputs, "type_spec", None) or tf.type_spec_from_value(inputs)
        is_dense = isinstance(spec, tf.TensorSpec)
        return (
            self._mask_of(inputs, tf.not_equal, tf.reduce_any)
            if is_dense and not spec.dtype.is_floating
            else None
        )

    def compute_output_shape(self, input_shape: Shape) -> tf.TensorShape:
        return tf.TensorShape(self._output_shape(input_shape))
