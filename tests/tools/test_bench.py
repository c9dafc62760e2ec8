"""The benchmark runs. Its times mean nothing here."""

import contextlib
import itertools
import json
import multiprocessing
import os
import select
import signal
from pathlib import Path

import numpy as np
import pytest
from support.processes import python
from support.sampling import covering

from tf_ops.python.runtime.errors import UsageError
from tf_ops.python.tools.bench import (
    chart,
    keyed_quality,
    memory,
    quality,
    retrieval_quality,
    torch_peers,
    worker,
    workloads,
)
from tf_ops.python.tools.bench.rows import all_rows
from tf_ops.python.tools.timing import time_in_turns

NAMES = [row.name for row in all_rows()]
MODELS = [name for name in NAMES if "fit" in name or "dlrm" in name]
WORDS = {name: set(name.replace(",", "").split()) for name in NAMES}


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(covering(WORDS, 6), id="sample"),
        pytest.param(MODELS, id="models", marks=pytest.mark.full_only),
        pytest.param(sorted({*NAMES} - {*MODELS}), id="parts", marks=pytest.mark.full_only),
    ],
)
def test_rows_run_at_a_tiny_size(names, tmp_path):
    file = tmp_path / "figures.json"
    python(
        "-m", "tf_ops", "bench", "--seconds", 1e-3, "--json", file, *names, TF_OPS_BENCH_TINY="1"
    )
    report = json.loads(file.read_text())
    assert report["processor"] in report["setting"]
    rows = {row["name"]: row["contestants"] for row in report["rows"]}
    assert all(rows[name]["tf_ops"]["seconds"] > 0 for name in names)


@pytest.mark.skipif(not torch_peers.INSTALLED, reason="PyTorch is an optional peer")
def test_pytorch_runs_in_a_process_that_stands_still_between_its_turns():
    peer = torch_peers.optimizer("AdamW", workloads.small(1))
    process = Path(f"/proc/{peer.pid}")
    assert time_in_turns({"peer": peer}, 0.01)["peer"].median > 0
    assert os.waitid(os.P_PID, peer.pid, os.WSTOPPED).si_status == signal.SIGSTOP
    assert "libtensorflow" not in (process / "maps").read_text()
    del peer
    assert not process.exists()


@pytest.mark.full_only
@pytest.mark.parametrize(
    "start",
    [
        pytest.param(
            "child = torch_peers.optimizer('AdamW', workloads.small(1))",
            id="peer",
            marks=pytest.mark.skipif(not torch_peers.INSTALLED, reason="PyTorch is optional"),
        ),
        pytest.param("next(rows); (child,) = active_children()", id="worker"),
        pytest.param(
            "Thread(target=next, args=[rows]).start()\n"
            "while not active_children(): pass\n"
            "(child,) = active_children()",
            id="starting worker",
        ),
    ],
)
def test_no_process_outlives_a_benchmark_that_is_killed(start):
    program = f"""
import os, signal
from multiprocessing import active_children
from threading import Thread
from tf_ops.python.tools.bench import torch_peers, worker, workloads
output = os.dup(1)
for stream in 1, 2:  # Or the child would hold the test's pipes open.
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
rows = worker.results(["Keras SGD, resnet"], 1e-3)
{start}
os.write(output, b"%d" % child.pid)
os.kill(os.getpid(), signal.SIGKILL)
"""
    pid = int(python("-c", program, check=False, TF_OPS_BENCH_TINY="1").stdout)
    with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid)) as handle:
        has_ended = select.select([handle], [], [], 60)[0]
        if not has_ended:
            os.kill(pid, signal.SIGKILL)
        assert has_ended


@pytest.mark.skipif(not torch_peers.INSTALLED, reason="PyTorch is an optional peer")
def test_pytorch_reuses_the_memory_of_its_earlier_steps():
    logits = np.zeros([512, 8000], np.float32)
    peer = torch_peers.Peer("cross_entropy", logits, np.zeros(512, np.int64), compiled=False)

    def resident_after(steps):
        for _ in range(steps):
            peer()
        return memory.status("VmRSS", peer.pid)

    warm = resident_after(2)  # As many steps as go untimed.
    assert resident_after(8) - warm < 2 * logits.nbytes  # A step makes three such tensors.


@pytest.mark.full_only
def test_process_is_replaced_once_it_has_grown_and_its_death_names_the_row(monkeypatch):
    monkeypatch.setenv("TF_OPS_BENCH_TINY", "1")
    names, others = 3 * ["Keras SGD, resnet"], set(multiprocessing.active_children())

    def workers():
        return set(multiprocessing.active_children()) - others

    assert len({each.pid for _ in worker.results(names[:2], 1e-3, 0) for each in workers()}) == 2
    results = worker.results(names, 1e-3)
    (only,) = {each for _ in itertools.islice(results, 2) for each in workers()}
    only.kill()
    with pytest.raises(UsageError, match='ran "Keras SGD, resnet" was ended'):
        next(results)


def test_rows_have_distinct_names_and_the_chart_knows_them():
    assert len(set(NAMES)) == len(NAMES)
    assert {f"fit after accelerate, {model}" for model in chart.MODELS} <= set(NAMES)


def test_quality_reads_histories_and_prints_every_mode(tmp_path, capsys, monkeypatch):
    (tmp_path / "users").write_bytes("\ufeffa x y z\r\nb y x\r\n\r\nc x\r\n".encode())
    data = quality.Histories(tmp_path / "users")
    assert (data.training.tolist(), data.held_out.tolist()) == (
        [[0, 0], [0, 1], [1, 1]],
        [[0, 2], [1, 0]],
    )
    monkeypatch.setattr(quality, "EPOCHS", 1)
    assert 0 <= quality.train(data, 0.2, 1e-3, "lazy", 0)[0] <= 1
    aucs = {"exact": 0.75, "lazy": 0.7, "strict": 0.55}
    monkeypatch.setattr(
        quality, "train", lambda _, decay, l2, mode, seed: (aucs[mode] if decay or l2 else 0.5, 1)
    )
    monkeypatch.setattr(keyed_quality, "run", lambda auc: None)
    monkeypatch.setattr(retrieval_quality, "run", lambda *pairs: None)
    quality.run(tmp_path / "users")
    assert capsys.readouterr().out.count("80% of the gain, target 70%: met") == 2
    with pytest.raises(UsageError, match="Cannot read"):
        quality.run(tmp_path / "missing")


def test_hashed_table_takes_as_many_bytes_as_the_keyed_one():
    def size(make):
        table = make(1000)
        table(np.array([1]))
        return sum(x.numpy().nbytes * (3 if x.trainable else 1) for x in table.weights)

    assert 0 <= size(keyed_quality.keyed()) - size(keyed_quality.hashed) < 3 * 4 * 16  # One row.


@pytest.mark.full_only
def test_keyed_table_beats_hashing_on_the_drifting_stream():
    tables = keyed_quality.keyed(), keyed_quality.hashed, keyed_quality.keyed(None)
    evicting, hashed, full = (keyed_quality.loss_on_a_stream(make, 0) for make in tables)
    assert evicting < min(hashed, full)
