"""The kinds of value that the package passes around."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

# Under a strategy, each of these may also hold one value for each device.
Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices
Scalar: TypeAlias = float | tf.Tensor | tf.Variable

# What a user may give for a hyperparameter: a scalar, or a schedule or function that returns one.
Setting: TypeAlias = Scalar | Callable[..., Scalar]

Variables: TypeAlias = Sequence[tf.Variable]

# What `tf.convert_to_tensor` takes: a tensor, a variable, an array, a number or nested lists.
TensorLike: TypeAlias = tf.types.experimental.TensorLike

# Dense, ragged or sparse.
AnyTensor: TypeAlias = TensorLike | tf.RaggedTensor | tf.SparseTensor

# None stands for a size that is not known.
Shape: TypeAlias = tf.TensorShape | Sequence[int | None]

# Values by their names: a Keras config, or keyword arguments.
Config: TypeAlias = dict[str, Any]

# What a write returns: in a graph something to wait for, and eagerly nothing.
Write: TypeAlias = tf.Operation | tf.Tensor | None
