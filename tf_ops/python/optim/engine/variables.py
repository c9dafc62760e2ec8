"""Keras's variables, and the tf.Variables inside them."""

from collections.abc import Hashable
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
