"""Keras's variables, and the tf.Variables inside them."""

import hashlib
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import keras
import tensorflow as tf

from tf_ops.python.compat import private_tf

AnyVariable: TypeAlias = keras.Variable | tf.Variable


def unwrap(variable: Any) -> Any:
    """The tf.Variable inside a Keras variable. Anything else is returned as it is."""
    return variable.value if isinstance(variable, keras.Variable) else variable


def key(variable: AnyVariable) -> Hashable:
    return private_tf.variable_key(unwrap(variable))


def layout_of(variables: Sequence[AnyVariable]) -> str:
    """A fingerprint. It is not of the paths, which may differ after loading."""
    described = repr([(var.name, _dims(var.shape)) for var in variables])
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _dims(shape: Any) -> tuple[int | None, ...] | None:
    return None if tf.TensorShape(shape).rank is None else tuple(shape)
