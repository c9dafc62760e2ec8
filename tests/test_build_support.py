"""The choices that a build makes on users' machines."""

import os
from types import SimpleNamespace

import cuda
import installed
import installer
import jobs
import pytest


def nvcc(version, failure=""):
    return SimpleNamespace(version=version, path=f"nvcc-{version[0]}", failure=lambda: failure)


NVCC = {major: nvcc((major, 0)) for major in (11, 12, 13)} | {
    "broken 12": nvcc((12, 9), "rsqrt"),
    "broken 13": nvcc((13, 0), "rsqrt"),
    "broken PyPI": nvcc((cuda.PYPI_MAJOR, cuda.PYPI_MINOR), "unsupported GNU version"),
}


@pytest.mark.parametrize(
    ("wanted", "driver", "found", "expected"),
    [
        ("", 13, [], "fetch"),
        ("", 13, [11], "fetch"),
        ("", 13, [12, 13], 12),
        ("", 12, [13, 12], 12),
        ("", 12, [13], "the driver runs only CUDA 12"),
        ("", None, [12], 12),
        ("", None, [13], "no NVIDIA driver"),
        ("1", None, [13], 13),
        ("1", None, [], "fetch"),
        ("", 13, ["broken 13", 12], 12),
        ("", 13, ["broken 13"], "fetch"),
        ("", 13, ["broken 13", "broken PyPI"], "cannot compile here (unsupported GNU version)"),
        ("", 12, ["broken 12"], "nvcc-12 cannot compile here (rsqrt)"),
        ("0", 13, [13], "TF_OPS_CUDA=0"),
    ],
)
def test_choice_of_nvcc(wanted, driver, found, expected):
    choice = cuda.choose(wanted, driver, [NVCC[major] for major in found])
    assert (choice.nvcc, choice.fetch) == (NVCC.get(expected), expected == "fetch")
    assert expected in (*NVCC, "fetch") or expected in choice.reason


def test_cuda_that_is_asked_for_and_cannot_run_is_an_error():
    with pytest.raises(installed.BuildError, match="TF_OPS_CUDA=1, but the driver"):
        cuda.choose("1", 12, [NVCC[13]])


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755)


def test_cuda_home_comes_before_path(tmp_path, monkeypatch):
    write(tmp_path, {"bin/nvcc": "#!/bin/sh\necho release 12.4"})
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert cuda.compilers()[0].version == (12, 4)


@pytest.fixture
def real_nvcc():
    found = cuda.choose("1", None, cuda.compilers()).nvcc
    return found or pytest.skip("It needs nvcc.")


def test_nvcc_that_the_systems_headers_defeat_is_found_out(real_nvcc, tmp_path, monkeypatch):
    write(tmp_path, {"cmath": "#error too new\n"})
    monkeypatch.setenv("CPATH", str(tmp_path))
    assert "too new" in real_nvcc.failure()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("90", "sm_90 compute_90"),
        ("90a", "sm_90a compute_90"),
        ("sm_90;80, 80", "sm_90 sm_80 compute_90"),
        ("compute_80 lto_89", "compute_80 sm_89 compute_89"),
    ],
)
def test_cuda_archs_takes_nvccs_names(real_nvcc, names, expected):
    assert real_nvcc.targets(names) == expected.split()


def test_cuda_archs_takes_nvccs_groups(real_nvcc):
    major, every = (set(real_nvcc.targets(name)) for name in ("all-major", "all"))
    assert {"sm_80", "sm_90"} <= major & set(real_nvcc.targets(""))
    assert "sm_86" in every - major


def test_architectures_that_only_an_older_nvcc_knows_are_left_out_or_refused(tmp_path):
    script = """#!/bin/sh
    case "$*" in *=all) echo '#$ ptxas -arch=sm_70' >&2;; esac; echo '#$ ptxas -arch=sm_61' >&2"""
    write(tmp_path, {"nvcc": script})
    assert cuda.Nvcc(tmp_path / "nvcc").targets("all") == ["sm_70", "compute_70"]
    with pytest.raises(
        installed.BuildError, match="'native', which is sm_61, but the kernels need"
    ):
        cuda.Nvcc(tmp_path / "nvcc").targets("native")


def test_unknown_architecture_is_refused_with_the_known_ones(real_nvcc):
    with pytest.raises(installed.BuildError, match=r"CUDA_ARCHS has '91'.*Unsupported.*sm_90"):
        real_nvcc.targets("80 91")


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 8),
        ({"a/cpu.max": "250000 100000"}, 3),
        ({"a/b/memory.max": str(5 << 30)}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"memory/memory.limit_in_bytes": "1000"}, 1),
    ],
)
def test_jobs_fit_the_memory_and_the_quota(limits, expected, tmp_path, monkeypatch):
    monkeypatch.delenv("MAX_JOBS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    write(tmp_path / "proc", {"meminfo": f"MemAvailable:  {16 << 20} kB", "self/cgroup": "0::/a/b"})
    write(tmp_path / "sys/fs/cgroup", limits)
    assert jobs.count(tmp_path) == expected
    monkeypatch.setenv("MAX_JOBS", "5")
    assert jobs.count(tmp_path) == 5
    monkeypatch.setenv("MAX_JOBS", "many")
    with pytest.raises(installed.BuildError, match="MAX_JOBS must be"):
        jobs.count(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "conda", "expected"),
    [
        ("pip install .", None, ".venv"),
        ("pip install .", "base", ".venv"),
        ("pip install .", "work", "conda"),
        ("add .", "work", ".venv"),
        ("pip install --python=../other .", "work", "other"),
        ("pip install -p ../other/bin/python .", None, "other"),
    ],
)
def test_environment_that_uv_installs_into(arguments, conda, expected, tmp_path, monkeypatch):
    write(tmp_path, {f"{name}/bin/python": "" for name in (".venv", "conda", "other", "inside")})
    monkeypatch.setattr(installer, "_uv", lambda: (arguments.split(), tmp_path / "inside"))
    variables = {"CONDA_PREFIX": str(tmp_path / "conda"), "CONDA_DEFAULT_ENV": conda}
    monkeypatch.setattr(os, "environ", variables if conda else {})
    assert os.path.normpath(installer.targets()[0]) == str(tmp_path / expected / "bin/python")
