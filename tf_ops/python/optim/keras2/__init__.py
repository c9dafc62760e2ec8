"""The front end for the default optimizers of Keras 2, `tf_keras.optimizers`."""

import tf_ops.python.compat.needs_tf_keras  # noqa: F401
