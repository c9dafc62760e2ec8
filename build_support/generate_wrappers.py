"""Writes the `gen_*` modules from the ops that the library registers, and build_info.json.

TensorFlow's own generator writes the functions, so they behave exactly like its own.

Usage: generate_wrappers.py LIBRARY FOLDER
"""

import json
import os
import re
import sys
from pathlib import Path

# An op goes to the first module whose pattern is found in its name.
MODULES = {"gen_nn_ops": "CrossEntropy", "gen_state_ops": "Scatter", "gen_training_ops": ""}

RULES = Path("tf_ops/kernels/rules")

HEADER = '''"""Python wrappers of tf_ops' ops. The build generates this file; do not edit it.

Each op is a function with TensorFlow's snake-case name, and one with the op's own name that takes
only keywords. The ops are defined in tf_ops/ops, and their arithmetic in tf_ops/kernels/rules.
"""

import tf_ops.python.library  # Registers the ops.
'''


def tidy(source: str) -> str:
    """Drops the namespace and what would export names as TensorFlow's. Adds each rule's path."""
    source = source[source.index("\nimport ") :]
    source = re.sub(r"^@tf_export\(.*\n", "", source, flags=re.MULTILINE)
    source = re.sub(r'= tf_export\("[^"]*"\)\((.*)\)$', r"= \1", source, flags=re.MULTILINE)
    names = re.findall(r"^TfOps_(\w+) = _ops\.to_raw_op", source, flags=re.MULTILINE)
    source = source.replace("TfOps_", "").replace("tf_ops_", "")
    for header in RULES.glob("*.h"):
        for name in re.findall(r'kName = (".*");', header.read_text()):
            source = source.replace(f"the rule {name}", f"the rule {name} ({header.as_posix()})")
    return f"{HEADER}{source}__all__ = {names!r}\n"


def main(library: Path, folder: Path) -> None:
    import tensorflow as tf
    from tensorflow.core.framework import op_def_pb2
    from tensorflow.python.client import pywrap_tf_session
    from tensorflow.python.framework import _pywrap_python_op_gen

    handle = pywrap_tf_session.TF_LoadLibrary(str(library.resolve()))
    registered = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetOpList(handle))
    lists = {module: op_def_pb2.OpList() for module in MODULES}
    for op in sorted(registered.op, key=lambda op: op.name):
        module = next(name for name, pattern in MODULES.items() if re.search(pattern, op.name))
        lists[module].op.append(op)
    for module, ops in lists.items():
        source = _pywrap_python_op_gen.GetPythonWrappers(ops.SerializeToString()).decode()
        (folder / f"{module}.py").write_text(tidy(source))
    info = {"tensorflow": tf.__version__, "cxx11_abi": tf.sysconfig.CXX11_ABI_FLAG}
    (folder / "build_info.json").write_text(json.dumps(info))


if __name__ == "__main__":
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")  # For silence.
    main(Path(sys.argv[1]), Path(sys.argv[2]))
