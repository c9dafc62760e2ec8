"""Includes point one way. `make lint` checks the same of imports."""

import re

import pytest
from support.processes import ROOT

KERNELS, PYTHON = ROOT / "tf_ops/kernels", ROOT / "tf_ops/python"

# What each shared folder may include. Every other folder is an op family, which may include these.
SHARED = {"core": set(), "cpu": {"core"}, "gpu": {"core"}, "framework": {"core", "cpu", "gpu"}}


def wrong_includes(path, text):
    folder, has_tensorflow = path.parts[0], {"framework", "tf"} & set(path.parts)
    wrong = []
    for header in re.findall(r'^#include "(.*)"', text, re.MULTILINE):
        parts = header.removeprefix("tf_ops/kernels/").split("/")
        if not header.startswith("tf_ops/"):
            fits = has_tensorflow
        else:
            fits = parts[0] in {folder, *SHARED.get(folder, SHARED)}
            fits = fits and (has_tensorflow or not {"framework", "tf"} & set(parts))
        if not fits:
            wrong.append(header)
    return wrong


def test_includes():
    paths = [path for path in KERNELS.rglob("*") if path.suffix in (".h", ".cc", ".cu")]
    found = {path: wrong_includes(path.relative_to(KERNELS), path.read_text()) for path in paths}
    assert found
    assert {path: wrong for path, wrong in found.items() if wrong} == {}


def test_algorithms_know_no_front_end():
    for path in PYTHON.glob("optim/algorithms/*.py"):
        assert not re.search(r"^(from|import) .*(keras|compat)", path.read_text(), re.MULTILINE)


@pytest.mark.parametrize(
    ("path", "header"),
    [
        ("cpu/plan.h", "tf_ops/kernels/update/job.h"),
        ("norms/cpu.cc", "tf_ops/kernels/update/job.h"),
        ("norms/cpu.cc", "tf_ops/kernels/norms/tf/ops.h"),
        ("norms/cpu.cc", "tensorflow/core/framework/op.h"),
        ("framework/device.h", "tf_ops/kernels/norms/job.h"),
    ],
)
def test_check_sees_a_wrong_include(path, header):
    assert wrong_includes((KERNELS / path).relative_to(KERNELS), f'#include "{header}"') == [header]


def test_nothing_that_a_user_traces_has_an_assignment_expression():
    """AutoGraph still converts a function of ours that is given to tf.function itself."""
    paths = [
        *PYTHON.glob("optim/**/*.py"),
        *PYTHON.glob("nn/**/*.py"),
        *PYTHON.glob("runtime/*.py"),
    ]
    assert [path.name for path in paths if " := " in path.read_text()] == []
