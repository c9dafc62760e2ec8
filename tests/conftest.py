import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Several processes share a GPU.

import numpy as np
import pytest
import tensorflow as tf
from support import sampling
from support.backends import ON_STANDIN, each_backend

# Two logical CPUs for tf.distribute, and more threads than most cuts of the work divide by.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], 2 * [tf.config.LogicalDeviceConfiguration()]
)
tf.config.threading.set_intra_op_parallelism_threads(int(os.environ.get("TEST_THREADS", 3)))


def pytest_addoption(parser):
    parser.addoption("--fallback", action="store_true", help="send ops through XLA, as on a GPU")
    parser.addoption("--full", action="store_true", help="run every case, and not a sample")


@pytest.hookimpl(trylast=True)  # The sample is taken from what `-k` and `-m` have selected.
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        dropped = set(sampling.left_out(items))
        config.hook.pytest_deselected(items=list(dropped))
        items[:] = [item for item in items if item not in dropped]
    gc.freeze()  # So that no collection of garbage goes through TensorFlow's modules again.


@pytest.fixture
def full(request):
    """Whether this is `make test-full`, for a test whose cases run in another process."""
    return request.config.getoption("--full")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def device(request, monkeypatch):
    """A test runs on the CPU, and can expect its errors, unless it is marked `gpu`."""
    if request.node.get_closest_marker("gpu"):
        if not tf.config.list_logical_devices("GPU"):
            pytest.skip("there is no GPU")
        if ON_STANDIN:
            reason = "a Python rule needs XLA, which has no compiler for the stand-in GPU"
            monkeypatch.setattr(
                "tf_ops.python.runtime.devices._compiled", lambda *_: pytest.skip(reason)
            )
        yield
    elif tf.config.list_physical_devices("GPU"):
        with tf.device("/CPU:0"):
            yield
    else:
        yield


@pytest.fixture
def fallback(monkeypatch):
    """The CPU stands in for a GPU whose CUDA kernels cannot run."""
    from tf_ops.python.runtime import cuda, devices

    monkeypatch.setattr(devices, "is_gpu", lambda device: True)
    monkeypatch.setattr(cuda, "obstacle", lambda: "The test wants it so.")
    devices._warn.cache_clear()


@pytest.fixture(autouse=True)
def route(request):
    if request.config.getoption("--fallback"):
        if request.node.get_closest_marker("cpu_kernels"):
            pytest.skip("the fallback makes another graph")
        with pytest.warns(UserWarning, match="runs through XLA"):
            request.getfixturevalue("fallback")
            from tf_ops.python.runtime import devices

            devices._warn()


@pytest.fixture(params=each_backend())
def backend(request):
    """Each way to run an op: the CPU kernels, the CUDA kernels and XLA."""
    if ON_STANDIN and request.param.device == "GPU" and request.param.xla:
        pytest.skip("XLA has no compiler for the stand-in GPU")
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
