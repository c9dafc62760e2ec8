"""The fallback: on a GPU, an op without a CUDA kernel that can run there goes through XLA."""

import contextlib
import functools
import warnings
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_ops.python.compat import private_tf
from tf_ops.python.runtime import cuda

_FEWEST_SLICES = 256


def run(
    op: Callable[..., Any], device: str | None, has_cuda_kernel: bool = True, /, **arguments: object
) -> Any:
    """Calls op(**arguments) for data on `device`. None stands for wherever TensorFlow likes."""
    if not falls_back(device, has_cuda_kernel):
        return op(**arguments)
    if has_cuda_kernel:
        _warn()
    tensors = {k: v for k, v in arguments.items() if any(map(tf.is_tensor, tf.nest.flatten(v)))}
    attributes = [(k, _frozen(v)) for k, v in arguments.items() if k not in tensors]
    return _compiled(op, tuple(attributes))(**tensors)


def can_run(device: str | None) -> bool:
    """For an op whose fallback is TensorFlow's own ops. If it cannot, that is said once."""
    if falls_back(device):
        _warn()
        return False
    return True


def falls_back(device: str | None, has_cuda_kernel: bool = True) -> bool:
    if not is_gpu(device) or private_tf.in_xla():
        return False
    return not has_cuda_kernel or cuda.obstacle() is not None


def is_gpu(device: str | None) -> bool:
    """Where a graph leaves the choice open, TensorFlow takes a GPU if this process has one."""
    if device and ("CPU" in device or "GPU" in device):
        return "GPU" in device
    if not tf.config.get_visible_devices("GPU"):
        return False
    if device is None:
        return is_gpu(tf.identity(0.0).device)
    return is_local(device)


def is_local(device: str) -> bool:
    return tf.DeviceSpec.from_string(device).job in (None, "localhost")


def on(device: str) -> contextlib.AbstractContextManager[None]:
    """As `tf.device`, but an empty name leaves the caller's choice in place."""
    return tf.device(device) if device else contextlib.nullcontext()


def padded(
    values: tf.Tensor, indices: tf.Tensor, device: str | None, has_cuda_kernel: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    """Slices as `run` should get them. XLA compiles for each shape, so the fallback gets one of a
    few numbers of them. It skips the padding, whose index is -1.
    """
    if not falls_back(device, has_cuda_kernel) or indices.shape.rank != 1:
        return values, indices
    extra = padding(tf.size(indices))
    if values.shape.rank != 0:  # A scalar stands for every slice.
        others = tf.zeros([tf.rank(values) - 1, 2], tf.int32)
        shape = tf.TensorShape([None]).concatenate(values.shape[1:])
        values = tf.ensure_shape(tf.pad(values, tf.concat([[[0, extra]], others], 0)), shape)
    return values, tf.pad(indices, [[0, extra]], constant_values=-1)


def padding(count: tf.Tensor) -> tf.Tensor:
    """What it lacks to a power of two."""
    sizes = tf.constant([_FEWEST_SLICES << shift for shift in range(23)])
    return tf.reduce_min(tf.where(sizes >= count, sizes, tf.maximum(sizes[-1], count))) - count


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


@functools.lru_cache(4096)
def _compiled(
    op: Callable[..., Any], attributes: tuple[tuple[str, Any], ...]
) -> Callable[..., Any]:
    def call(**tensors: object) -> Any:
        result = op(**tensors, **dict(attributes))
        # A function cannot return an op, but its callers need something to wait for.
        return tf.constant(True) if isinstance(result, tf.Operation) else result

    return tf.function(call, jit_compile=True, autograph=False, reduce_retracing=True)


@functools.cache
def _warn() -> None:
    warnings.warn(
        f"On the GPU tf_ops runs through XLA, which compiles for each shape, and looks ids "
        f"up with TensorFlow's own ops. {cuda.obstacle()}",
        stacklevel=2,
    )
