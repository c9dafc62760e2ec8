"""Building and installing as a user does, and what stops it."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.processes import ROOT, python

from tf_ops.python.runtime import library

USE = """
import pathlib, keras, numpy as np, tf_ops
assert "site-packages" in tf_ops.__file__
assert pathlib.Path(tf_ops.__file__).with_name("py.typed").exists()
assert "struct RmsProp" in tf_ops.explain("apply_rms_prop")
model = keras.Sequential([keras.layers.Dense(1)])
model.compile(tf_ops.optimizers.Adam(0.1), "mse")
losses = model.fit(np.eye(4), np.ones(4), epochs=20, verbose=0).history["loss"]
assert losses[-1] < losses[0] / 4
"""


def run(*command, cwd, **environment):
    others = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "PYTHONPATH"))}
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=others | environment, text=True, timeout=1800,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    )  # fmt: skip
    assert result.returncode == 0, result.stdout[-6000:]
    return result.stdout


def tools_without(tmp_path, *names):
    """A PATH with the system's programs, except those whose name holds one of these."""
    (folder := tmp_path / "tools").mkdir()
    for program in Path("/usr/bin").iterdir():
        if not any(name in program.name for name in names):
            (folder / program.name).symlink_to(program)
    return str(folder)


@pytest.mark.install
def test_wheel_installs_and_trains_where_there_is_no_compiler(tmp_path):
    run("make", "wheel", cwd=ROOT)
    wheel = max(ROOT.glob("dist/*.whl"), key=os.path.getmtime)
    assert "-py3-none-manylinux_" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    (metadata,) = (data for name, data in files.items() if name.endswith("/METADATA"))
    minor = library.BUILD_INFO["tensorflow"].rpartition(".")[0]
    assert f"Requires-Dist: tensorflow=={minor}.*".encode() in metadata
    # Of the build's machine, and of the stand-in GPU; not words such as "outstanding".
    traces = re.compile(re.escape(os.fsencode(ROOT)) + rb"|/site-packages/|standin(?!g)")
    assert [name for name, data in files.items() if traces.search(data)] == []
    venv, tools = tmp_path / "venv", tools_without(tmp_path, "g++", "gcc", "c++", "clang", "make")
    run(sys.executable, "-m", "venv", venv, cwd=tmp_path)
    run(venv / "bin/pip", "install", "--no-compile", wheel, cwd=tmp_path, PATH=tools)
    run(venv / "bin/python", "-c", USE, cwd=tmp_path, PATH=tools)
    shutil.rmtree(venv)


@pytest.mark.install
@pytest.mark.parametrize(
    ("source", "has"),
    [
        ("uv", "tensorflow-cpu==2.21.*"),
        ("sdist", "tensorflow-cpu==2.20.*"),
        ("folder", "tensorflow==2.21.*"),
        ("git", None),
    ],
)
def test_install_works_outside_the_checkout_and_keeps_the_users_tensorflow(source, has, tmp_path):
    """Of the last commit. Each is a new virtual environment, with pip's default isolation."""
    clone, venv = tmp_path / "clone", tmp_path / ".venv"
    run("git", "clone", ROOT, clone, cwd=tmp_path)
    run(sys.executable, "-m", "venv", venv, cwd=tmp_path)
    path = f"{venv}/bin:{os.environ['PATH']}"

    def in_venv(*arguments):
        return run(venv / "bin/python", *arguments, cwd=tmp_path, PATH=path)

    def tensorflows():
        return sorted(venv.glob("lib/*/site-packages/tensorflow*.dist-info"))

    in_venv("-m", "pip", "install", "build", *[has] if has else [])
    before, target = tensorflows(), {"folder": clone, "git": f"git+file://{clone}"}.get(source)
    if source == "sdist":
        in_venv("-m", "build", clone, "--sdist")
        (target,) = clone.glob("dist/*.tar.gz")
    if source == "uv":  # In an environment that is not activated, and with no nvcc in sight.
        in_venv("-m", "pip", "install", "uv")
        tools = tools_without(tmp_path, "nvcc")
        command = [venv / "bin/uv", "pip", "install", "--no-cache", clone]
        run(*command, cwd=tmp_path, PATH=tools, CUDA_HOME="", VIRTUAL_ENV="", TF_OPS_CUDA="1")
        assert "CUDA 13.2, for sm_" in in_venv("-m", "tf_ops", "info")
    else:
        in_venv("-m", "pip", "install", "--no-cache-dir", target)
    assert tensorflows() == before if has else len(tensorflows()) == 1
    shutil.rmtree(clone)
    in_venv("-c", USE)
    shutil.rmtree(venv)


def configure(tmp_path, **environment):
    script = ROOT / "build_support/configure.py"
    return python(script, tmp_path / "config.mk", check=False, **environment).stderr


def test_missing_compiler_stops_the_build_with_advice(tmp_path):
    assert "no C++ compiler named 'g++-0'. Install g++" in configure(tmp_path, CXX="g++-0")


def test_unsupported_tensorflow_stops_the_build_with_advice(tmp_path):
    (tmp_path / "tensorflow-2.19.1.dist-info").mkdir()
    (tmp_path / "tensorflow-2.19.1.dist-info/METADATA").write_text(
        "Name: tensorflow\nVersion: 2.19.1"
    )
    message = configure(tmp_path, PYTHONPATH=str(tmp_path))
    assert "has tensorflow 2.19.1, but only 2.20, 2.21, 2.22 are supported. Run: pip" in message


@pytest.mark.parametrize(
    ("change", "words"),
    [({"tensorflow": "2.15.0"}, "for TensorFlow 2.15.0"), ({"cxx11_abi": 0}, r"\(C\+\+11 ABI 0\)")],
)
def test_library_for_another_tensorflow_is_refused_before_loading(change, words, tmp_path):
    info = json.loads(library.PATH.with_name("build_info.json").read_text())
    (tmp_path / "build_info.json").write_text(json.dumps(info | change))
    (tmp_path / "libtf_ops.so").write_text("Loading this would give another error.")
    with pytest.raises(ImportError, match=rf"{words}.*but {info['tensorflow']}.*pip install"):
        library.load(tmp_path / "libtf_ops.so")


def test_library_that_does_not_load_gets_the_same_advice(tmp_path):
    shutil.copy(library.PATH.with_name("build_info.json"), tmp_path)
    (tmp_path / "libtf_ops.so").write_text("Not a library.")
    with pytest.raises(ImportError, match=r"does not load.*pip install"):
        library.load(tmp_path / "libtf_ops.so")


def test_change_of_flags_rebuilds(tmp_path):
    """One small file stands for all."""
    target = tmp_path / "tf_ops/kernels/cpu/pool.o"

    def compiles(flags):
        command = ["make", "-f", "library.mk", f"PYTHON={sys.executable}", f"BUILD={tmp_path}"]
        return "compile" in run(*command, target, cwd=ROOT, CXXFLAGS=flags)

    assert [compiles(flags) for flags in ("-O0", "-O0", "-O1")] == [True, False, True]
