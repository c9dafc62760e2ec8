"""NumPy arrays on their way from a file into variables."""

import numpy as np
import tensorflow as tf


def as_stored(array: np.ndarray) -> np.ndarray:
    """HDF5 has no bfloat16, so Keras 2 reads such an array back as opaque pairs of bytes."""
    is_opaque = isinstance(array.dtype, np.dtype) and array.dtype == np.dtype("V2")
    return np.asarray(array).view(tf.bfloat16.as_numpy_dtype) if is_opaque else array
