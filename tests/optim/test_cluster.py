"""Real worker and parameter-server processes on loopback."""

import runpy
import signal
import sys

import numpy as np
import pytest
import tensorflow as tf
from support import cluster_task
from support.processes import ROOT, python
from support.reference import MANY_STEPS, assert_close

run_local_cluster = runpy.run_path(str(ROOT / "examples/cluster.py"))["run_local_cluster"]


def run(scenario, folder, **jobs):
    command = [sys.executable, str(ROOT / "tests/support/cluster_task.py"), scenario, str(folder)]
    return run_local_cluster(jobs, command, timeout=240)


def assert_equals_one_device(results):
    expected = cluster_task.custom_loops(tf.distribute.get_strategy())
    for name in cluster_task.FRONT_ENDS:
        assert np.isfinite(results[name]).all()
        assert_close(results[name], expected[name], MANY_STEPS[tf.float32], name)


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    assert run("multi_worker", folder, worker=2) == [0, 0]
    return [np.load(folder / f"multi_worker_{task}.npz") for task in (0, 1)]


def test_two_workers_equal_one_device(two_workers):
    first, second = two_workers
    np.testing.assert_equal(dict(first), dict(second))
    assert_equals_one_device(first)
    alone = cluster_task.fit(tf.distribute.get_strategy())
    assert_close(first["fit"], alone["fit"], MANY_STEPS[tf.float32])


def test_two_workers_resume_after_one_is_killed(two_workers, tmp_path):
    assert run("killed", tmp_path, worker=2) == [-signal.SIGKILL]
    assert run("resumed", tmp_path, worker=2) == [0, 0]
    resumed = np.load(tmp_path / "resumed_0.npz")
    assert list(resumed["epochs"]) == [1, 2]
    np.testing.assert_array_equal(resumed["fit"], two_workers[0]["fit"])


def test_shards_on_parameter_servers_equal_one_device(tmp_path):
    assert run("parameter_server", tmp_path, chief=1, worker=1, ps=2) == [0]
    assert_equals_one_device(np.load(tmp_path / "parameter_server_0.npz"))


@pytest.mark.full_only
@pytest.mark.parametrize("strategy", ["parameter_server", "multi_worker"])
def test_example_learns(strategy):
    output = python("examples/cluster.py", "--strategy", strategy).stdout
    first, *_, last = map(float, output.partition("Loss by epoch:")[2].split())
    assert last < first / 10
