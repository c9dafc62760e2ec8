"""What tests need of the process: fresh interpreters, and where a tensor lies."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

ROOT = Path(__file__).resolve().parents[2]


def python(*arguments, check=True, cwd=ROOT, **environment):
    """Runs a new interpreter, which can import this tree's tf_ops and the tests' modules."""
    path = os.pathsep.join(filter(None, [f"{ROOT}:{ROOT}/tests", os.environ.get("PYTHONPATH")]))
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path} | environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert not check or result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result


def address(value):
    """Of a CPU tensor's first element. For a variable, of what a read returns."""
    return np.asarray(memoryview(tf.convert_to_tensor(value))).ctypes.data
