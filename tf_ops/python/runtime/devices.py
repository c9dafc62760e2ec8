"""On a GPU, a user's rule and a build without CUDA run through the XLA kernels."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.runtime import library


def run(
    op: Callable[..., Any], device: str | None, has_cuda_kernel: bool = True, /, **arguments: Any
) -> Any:
    """Calls op(**arguments) for data on `device`. None stands for wherever TensorFlow likes."""
    if (library.HAS_CUDA and has_cuda_kernel) or not is_gpu(device) or private_tf.in_xla():
        return op(**arguments)
    if has_cuda_kernel:
        _warn()
    return _compiled(op)(**arguments)


def is_gpu(device: str | None) -> bool:
    return bool(tf.config.get_visible_devices("GPU")) if device is None else "GPU" in device


@functools.cache
def _compiled(op: Callable[..., Any]) -> Callable[..., Any]:
    def call(**arguments: Any) -> Any:
        result = op(**arguments)
        # A function cannot return an op, but its callers need something to wait for.
        return tf.constant(True) if isinstance(result, tf.Operation) else result

    return tf.function(call, jit_compile=True, autograph=False)


@functools.cache
def _warn() -> None:
    warnings.warn(
        "tf_ops was built without CUDA kernels, so on the GPU it runs through XLA, which compiles "
        "anew for each shape. To get them, put nvcc on PATH and install tf_ops again.",
        stacklevel=2,
    )
