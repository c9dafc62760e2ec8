"""The ways to run an op."""

import os
from dataclasses import dataclass

import pytest
import tensorflow as tf

ON_STANDIN = "gpu-standin" in os.environ.get("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", "")


@dataclass(frozen=True)
class Backend:
    name: str
    device: str = "CPU"
    xla: bool = False

    def compile(self, function):
        """The function as this backend runs it: eagerly, or compiled by XLA."""
        if not self.xla:
            return function
        return tf.function(
            lambda *args, **kwargs: function(*args, **kwargs), jit_compile=True, autograph=False
        )


CPU = Backend("cpu")
XLA = Backend("xla", xla=True)
BACKENDS = [CPU, XLA, Backend("gpu", "GPU"), Backend("gpu_xla", "GPU", xla=True)]


def each_backend(**marks):
    """As pytest's parameters, with any further mark by the backend's name."""
    on_gpu = {"GPU": [pytest.mark.gpu], "CPU": []}
    return [
        pytest.param(
            b, id=b.name, marks=on_gpu[b.device] + ([marks[b.name]] if b.name in marks else [])
        )
        for b in BACKENDS
    ]
