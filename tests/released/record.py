"""Records the installed tf_ops as a release. Usage, in tests/: python -m released.record FOLDER

The folder's name must be in `contents.FILES`.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from released import contents, surface
from tf_ops.python.runtime.library import RULES
from tf_ops.python.tools.cli.main import make_parser


def write_json(path, table):
    """One entry a line."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def numbered(name, arrays):
    return {f"{name}/{i}": np.float64(array) for i, array in enumerate(arrays)}


def main(folder):
    (folder / "files").mkdir(parents=True)  # Fails rather than overwrite a release.
    shown = surface.Shown.in_manual()
    write_json(folder / "signatures.json", surface.signatures(shown))
    write_json(folder / "commands.json", surface.commands(make_parser(), shown))
    write_json(folder / "rules.json", surface.rules(RULES))
    lines = (
        f"op {{ {text_format.MessageToString(op, as_one_line=True)} }}\n" for op in surface.ops().op
    )
    (folder / "ops.pbtxt").write_text("".join(lines))
    (folder / "names.pickle").write_bytes(pickle.dumps(surface.classes_and_functions()))
    opened, stepped = {}, {}
    for stored in contents.FILES[folder.name]:
        run = stored.write(folder / "files" / stored.name)
        opened |= numbered(stored.name, run.as_opened())
        stepped |= numbered(stored.name, run.after_next_step())
    np.savez_compressed(folder / "opened", **opened)
    np.savez_compressed(folder / "next_step", **stepped)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
