"""Importing this fails with advice where Keras 2 is not installed."""

import importlib.util

import tensorflow as tf

if importlib.util.find_spec("tf_keras") is None:
    _minor = ".".join(tf.__version__.split(".")[:2])
    raise ImportError(
        f'tf_ops.legacy and tf_ops.keras2 need Keras 2. Run: pip install "tf_keras=={_minor}.*"',
        name="tf_keras",
    )
