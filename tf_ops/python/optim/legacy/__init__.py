"""The Keras 2 front end, on the `tf_keras` package."""

import importlib.util

import tensorflow as tf

if importlib.util.find_spec("tf_keras") is None:
    _minor = ".".join(tf.__version__.split(".")[:2])
    raise ImportError(
        f'tf_ops.legacy needs Keras 2. Run: pip install "tf_keras=={_minor}.*"', name="tf_keras"
    )
