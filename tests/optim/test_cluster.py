"""Real worker and parameter-server processes on loopback."""

import os
import runpy
import signal
import sys
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from support import cluster_task
from support.processes import ROOT, python
from support.reference import MANY_STEPS, assert_close

run_local_cluster = runpy.run_path(str(ROOT / "examples/cluster.py"))["run_local_cluster"]


def run(scenario, folder, **jobs):
    command = [sys.executable, ROOT / "tests/support/cluster_task.py", scenario, folder]
    path = os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(ROOT / "tests")])
    with mock.patch.dict(os.environ, PYTHONPATH=path):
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


def test_two_workers_keep_the_map_of_one_device(two_workers):
    """That their tables are equal too is part of the test above."""
    alone = cluster_task.keyed_workers(tf.distribute.get_strategy())
    for name in (name for name in alone if not name.endswith("rows")):
        np.testing.assert_array_equal(two_workers[0][name], alone[name])
    assert two_workers[0]["keras3_records"][:, 0].max() > 25 * 2**40  # It has evicted.


def test_two_workers_resume_after_one_is_killed(two_workers, tmp_path):
    assert run("killed", tmp_path, worker=2) == [-signal.SIGKILL]
    assert run("resumed", tmp_path, worker=2) == [0, 0]
    resumed = np.load(tmp_path / "resumed_0.npz")
    assert list(resumed["epochs"]) == [1, 2]
    np.testing.assert_array_equal(resumed["fit"], two_workers[0]["fit"])


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    assert run("parameter_server", folder, chief=1, worker=1, ps=2) == [0]
    return np.load(folder / "parameter_server_0.npz")


def test_shards_on_parameter_servers_equal_one_device(servers):
    assert_equals_one_device(servers)


def test_shards_of_a_keyed_table_fill_evenly_grow_and_evict(servers, tmp_path):
    alone = cluster_task.keyed_shards(tf.distribute.get_strategy(), tmp_path)
    np.testing.assert_array_equal(servers["items"][:, 0], alone["items"][:, 0])
    assert_close(servers["items"][:, 1:], alone["items"][:, 1:], MANY_STEPS[tf.float32])
    assert abs(2 * sum(servers["rows"] > 20) - len(servers["rows"])) <= 2
    assert len(set(servers["devices"])) == 2 and all("job:ps" in x for x in servers["devices"])
    assert servers["stats"][:3].tolist() == [30, 0, 40] and servers["stats"][3] > 40


@pytest.mark.full_only
@pytest.mark.parametrize("strategy", ["parameter_server", "multi_worker"])
@pytest.mark.parametrize("options", [[], ["--raw-ids"]])
def test_example_learns(strategy, options):
    output = python("examples/cluster.py", "--strategy", strategy, *options).stdout
    first, *_, last = map(float, output.partition("Loss by epoch:")[2].splitlines()[0].split())
    assert last < first / 10
