"""Finds the TensorFlow that the user has, also from inside pip's isolated build."""

import importlib.metadata
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import installer

SUPPORTED = ("2.20", "2.21", "2.22")
REQUIREMENT = "tensorflow>=2.20,<2.23"


class BuildError(Exception):
    """Something that the user must install or set before the library can be built."""


@dataclass(frozen=True)
class TensorFlow:
    distribution: str
    version: str
    root: Path
    python: str  # An interpreter that imports it, when run with `environment`.
    environment: dict[str, str]

    @property
    def cpu_only(self) -> bool:
        return self.distribution == "tensorflow-cpu"

    @property
    def minor(self) -> str:
        return ".".join(self.version.split(".")[:2])


def seen_by(python: str, environment: dict[str, str]) -> TensorFlow | None:
    command = [python, "-c", "import json, sys; print(json.dumps(sys.path[1:]))"]
    try:
        output = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise BuildError(f"Cannot run {python}. Set TF_OPS_PYTHON to your interpreter.") from error
    path = json.loads(output.splitlines()[-1])
    for name in ("tensorflow", "tensorflow-cpu"):
        for found in importlib.metadata.distributions(name=name, path=path):
            root = Path(str(found.locate_file("tensorflow")))
            tensorflow = TensorFlow(name, found.version, root, python, environment)
            if tensorflow.minor not in SUPPORTED:
                raise BuildError(
                    f"{python} has {name} {found.version}, but only {', '.join(SUPPORTED)} are "
                    f'supported. Run: pip install "{REQUIREMENT.replace("tensorflow", name)}"'
                )
            return tensorflow
    return None


def find() -> TensorFlow | None:
    """In TF_OPS_PYTHON, this interpreter, the installer's target, or the build's environment."""
    isolated = dict(os.environ)
    users = {k: v for k, v in isolated.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    chosen = os.environ.get("TF_OPS_PYTHON")
    if chosen:
        found = seen_by(chosen, users)
        if found is None:
            raise BuildError(f"TF_OPS_PYTHON is {chosen}, which has no TensorFlow. Install one.")
        return found
    for python in (sys.executable, *installer.targets()[:1]):
        found = seen_by(python, users)
        if found is not None:
            return found
    return seen_by(sys.executable, isolated)
