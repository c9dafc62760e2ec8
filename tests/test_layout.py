"""Includes and imports point one way."""

import ast
import re

import pytest
from support.processes import ROOT

KERNELS, PYTHON = ROOT / "tf_ops/kernels", ROOT / "tf_ops/python"

# What each shared folder may include. Every other folder is an op family, which may include these.
SHARED = {"core": set(), "cpu": {"core"}, "gpu": {"core"}, "framework": {"core", "cpu", "gpu"}}

# A module may import those of its own layer and of earlier ones. Those in one tuple are apart.
LAYERS = [
    ("runtime", "compat"),
    ("gen_",),
    ("nn", "optim/"),
    ("optim/algorithms",),
    ("optim/keras/",),
    ("optim/keras3", "optim/keras2", "optim/legacy", "optim/v1"),
    ("optim/custom", "optim/fuse"),
    ("tools",),
]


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


def layer_of(path):
    """None for a public namespace."""
    found = [(name, i) for i, names in enumerate(LAYERS) for name in names if path.startswith(name)]
    return max(found, key=lambda pair: len(pair[0]), default=None)


def wrong_imports(path, text):
    modules = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            modules += [prefix + alias.name for alias in node.names]
    own, rank = layer_of(path)
    wrong = []
    for module in (each for each in modules if each.startswith("tf_ops")):
        other = layer_of(module.removeprefix("tf_ops.python.").replace(".", "/"))
        if other is None:
            fits = own == "tools"
        else:
            fits = other[0] == own or other[1] < rank or other[1] == rank == 0
            fits = fits and not (other[0] == "nn" and own.startswith("optim"))
        if not fits:
            wrong.append(module)
    return wrong


def test_includes():
    paths = [path for path in KERNELS.rglob("*") if path.suffix in (".h", ".cc", ".cu")]
    found = {path: wrong_includes(path.relative_to(KERNELS), path.read_text()) for path in paths}
    assert found
    assert {path: wrong for path, wrong in found.items() if wrong} == {}


def test_imports():
    paths = PYTHON.glob("*/**/*.py")
    found = {p: wrong_imports(str(p.relative_to(PYTHON)), p.read_text()) for p in paths}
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


@pytest.mark.parametrize(
    ("path", "module"),
    [
        ("optim/step.py", "tf_ops.python.optim.algorithms.adam"),
        ("optim/v1/base.py", "tf_ops.python.optim.keras3.base"),
        ("nn/cross_entropy/keras3.py", "tf_ops.python.optim.step"),
        ("optim/keras3/base.py", "tf_ops.python.tools.timing"),
        ("runtime/devices.py", "tf_ops.nn"),
    ],
)
def test_check_sees_a_wrong_import(path, module):
    assert wrong_imports(path, f"import {module}") == [module]


def test_nothing_that_a_user_traces_has_an_assignment_expression():
    """AutoGraph still converts a function of ours that is given to tf.function itself."""
    paths = [*PYTHON.glob("optim/**/*.py"), *PYTHON.glob("nn/*.py"), *PYTHON.glob("runtime/*.py")]
    assert [path.name for path in paths if " := " in path.read_text()] == []
