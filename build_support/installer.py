"""Finds the environment to install into, as uv and `build` run the build in another."""

import itertools
import os
import shutil
import sys
from pathlib import Path


def targets() -> list[str]:
    """Interpreters, in the order in which uv chooses among them."""
    arguments, folder = _uv()
    folders = [
        Path(each) for each in os.get_exec_path() if Path(each) != Path(sys.executable).parent
    ]
    candidates = []
    if chosen := _option(arguments, "--python", "-p") or os.environ.get("UV_PYTHON"):
        candidates += [folder / chosen / "bin/python", folder / chosen]
    if "--system" in arguments or os.environ.get("UV_SYSTEM_PYTHON"):
        candidates += [each / "python3" for each in folders if not _is_virtual(each)]
    nearest = [each / ".venv/bin/python" for each in (folder, *folder.parents)] if arguments else []
    if arguments and "pip" not in arguments:  # `uv add` and `uv sync` use the project's.
        if project := os.environ.get("UV_PROJECT_ENVIRONMENT"):
            candidates.append(folder / project / "bin/python")
        candidates += nearest
    candidates += [each / "python" for each in folders if _is_virtual(each)]
    conda = [Path(os.environ["CONDA_PREFIX"], "bin/python")] if "CONDA_PREFIX" in os.environ else []
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    candidates += nearest + conda if is_base else conda + nearest
    return [str(each) for each in candidates if shutil.which(each)]


def _is_virtual(bin_folder: Path) -> bool:
    return (bin_folder.parent / "pyvenv.cfg").is_file()


def _uv() -> tuple[list[str], Path]:
    """The arguments and the folder of the uv that started this process, if one did."""
    parent = Path(f"/proc/{os.getppid()}")
    try:
        program, *arguments = os.fsdecode((parent / "cmdline").read_bytes()).split("\0")
        if Path(program).name == "uv":
            return arguments, (parent / "cwd").readlink()
    except OSError:  # It is another user's, or outside this container.
        pass
    return [], Path.cwd()


def _option(arguments: list[str], *names: str) -> str | None:
    words = [word for argument in arguments for word in argument.split("=", 1)]
    return next((value for name, value in itertools.pairwise(words) if name in names), None)
