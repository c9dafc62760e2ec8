import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import numpy as np
import pytest
import tensorflow as tf
from support.backends import BACKENDS

# Two logical CPUs for tf.distribute, and more threads than most cuts of the work divide by.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], 2 * [tf.config.LogicalDeviceConfiguration()]
)
tf.config.threading.set_intra_op_parallelism_threads(int(os.environ.get("TEST_THREADS", 3)))


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(params=BACKENDS, ids=lambda backend: backend.name)
def backend(request):
    """Each way to run an op: the CPU kernels, the CUDA kernels and XLA."""
    if not tf.config.list_logical_devices(request.param.device):
        pytest.skip("there is no GPU")
    with tf.device(f"/{request.param.device}:0"):
        yield request.param


@pytest.fixture(scope="session")
def mirrored():
    """One for the whole process: TensorFlow's collectives do not survive a second."""
    return tf.distribute.MirroredStrategy(["/CPU:0", "/CPU:1"])


@pytest.fixture(params=["mirrored", "central"])
def strategy(request, mirrored):
    if request.param == "mirrored":
        return mirrored
    return tf.distribute.experimental.CentralStorageStrategy(["/CPU:0", "/CPU:1"], "/CPU:0")
