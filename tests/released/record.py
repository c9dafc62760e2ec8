"""Records the installed tf_ops as a release. Usage, in tests/: python -m released.record FOLDER"""

import json
import sys
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from released import files, surface
from tf_ops.python.runtime.library import RULES
from tf_ops.python.tools.cli.main import make_parser


def write_json(path, table):
    """One entry a line."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(folder):
    (folder / "files").mkdir(parents=True)  # Fails rather than overwrite a release.
    write_json(folder / "signatures.json", surface.signatures())
    write_json(folder / "rules.json", surface.rules(RULES))
    write_json(folder / "commands.json", surface.commands(make_parser()))
    lines = (
        f"op {{ {text_format.MessageToString(op, as_one_line=True)} }}\n" for op in surface.ops().op
    )
    (folder / "ops.pbtxt").write_text("".join(lines))
    results = {}
    for stored in files.FILES:
        state = stored.write(folder / "files" / stored.name)
        results |= {f"{stored.name}/{i}": np.float64(value) for i, value in enumerate(state)}
    np.savez_compressed(folder / "next_step", **results)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
