"""Writes the `gen_*` modules from the ops that the library registers, and build_info.json.

TensorFlow's own generator writes the functions, so they behave exactly like its own.

Usage: generate_wrappers.py LIBRARY FOLDER [KEY=VALUE for build_info.json]...
"""

import ctypes
import json
import os
import re
import sys
from pathlib import Path

# An op goes to the first module whose pattern is found in the path of its definition.
MODULES = {
    "gen_state_ops": "state_ops",
    "gen_training_ops": "/(update|norms|factored_moment)/",
    "gen_nn_ops": "",
}

HEADER = '''"""Python wrappers of tf_ops' ops. The build generates this file; do not edit it.

Each op is a function with TensorFlow's snake-case name, and one with the op's own name that takes
only keywords. The ops are defined in tf_ops/kernels, in a folder for each family.
"""

import tf_ops.python.runtime.library  # Registers the ops.
'''


def paths(library: Path, kind: str) -> dict[str, str]:
    """Where each of the library's ops, or rules, is defined."""
    describe = ctypes.CDLL(str(library.resolve())).tf_ops_describe
    describe.restype = ctypes.c_char_p
    entries = json.loads(describe())["catalog"]
    return {e["name"]: os.path.normpath(e["file"]) for e in entries if e["kind"] == kind}


def tidy(source: str, rules: dict[str, str]) -> str:
    """Drops the namespace and what would export names as TensorFlow's. Adds each rule's path."""
    source = source[source.index("\nimport ") :]
    source = re.sub(r"^@tf_export\(.*\n", "", source, flags=re.MULTILINE)
    source = re.sub(r'= tf_export\("[^"]*"\)\((.*)\)$', r"= \1", source, flags=re.MULTILINE)
    names = re.findall(r"^TfOps_(\w+) = _ops\.to_raw_op", source, flags=re.MULTILINE)
    source = source.replace("TfOps_", "").replace("tf_ops_", "")
    for name, path in rules.items():
        source = source.replace(f'the rule "{name}"', f'the rule "{name}" ({path})')
    return f"{HEADER}{source}__all__ = {names!r}\n"


def main(library: Path, folder: Path, facts: list[str]) -> None:
    import tensorflow as tf
    from tensorflow.core.framework import op_def_pb2
    from tensorflow.python.client import pywrap_tf_session
    from tensorflow.python.framework import _pywrap_python_op_gen

    handle = pywrap_tf_session.TF_LoadLibrary(str(library.resolve()))
    registered = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetOpList(handle))
    definitions, rules = paths(library, "op"), paths(library, "rule")
    lists = {module: op_def_pb2.OpList() for module in MODULES}
    for op in sorted(registered.op, key=lambda op: op.name):
        path = definitions[op.name]
        module = next(name for name, pattern in MODULES.items() if re.search(pattern, path))
        lists[module].op.append(op)
    for module, ops in lists.items():
        source = _pywrap_python_op_gen.GetPythonWrappers(ops.SerializeToString()).decode()
        (folder / f"{module}.py").write_text(tidy(source, rules))
    info = {"tensorflow": tf.__version__, "cxx11_abi": tf.sysconfig.CXX11_ABI_FLAG}
    info |= dict(fact.split("=", 1) for fact in facts)
    (folder / "build_info.json").write_text(json.dumps(info))


if __name__ == "__main__":
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")  # For silence.
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
