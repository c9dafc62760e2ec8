"""The front end for `tf_keras.optimizers.legacy`."""

import tf_ops.python.compat.needs_tf_keras  # noqa: F401
