"""Finds definitions in the C++ and Python sources that the package holds."""

import inspect
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Place:
    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


def find(files: str, pattern: str) -> list[Place]:
    """The first match in each of the package's files that fit a glob."""
    texts = {path: path.read_text() for path in sorted(PACKAGE.glob(files))}
    matches = {path: re.search(pattern, text, re.MULTILINE) for path, text in texts.items()}
    return [Place(p, texts[p].count("\n", 0, m.start()) + 1) for p, m in matches.items() if m]


def of_python(definition: Any) -> Place:
    definition = inspect.unwrap(definition)
    return Place(Path(inspect.getfile(definition)), inspect.getsourcelines(definition)[1])


def of_op(name: str) -> Place:
    """Its REGISTER_OP, or its row in a table of ops."""
    family = name.partition("Apply")[2]
    patterns = (rf'REGISTER_OP\("TfOps>{name}"\)', rf'"TfOps>{name}"', rf'^ +\{{"{family}", "')
    return next(place for pattern in patterns for place in find("ops/*", pattern))


def of_kernels(op: Place) -> list[Place]:
    """The OpKernel and the XLA kernel: those that include the same header as the op's file."""
    headers = re.findall(r'#include "(tf_ops/ops/\w+_ops\.h)"', op.path.read_text())
    header = headers[0] if headers else f"tf_ops/ops/{op.path.name}"
    return [
        find(str(place.path.relative_to(PACKAGE)), r"^class \w+Kernel\b")[0]
        for files in ("kernels/*_kernel.cc", "kernels/xla/*_kernel.cc")
        for place in find(files, re.escape(header))
    ]


def of_rule(name: str) -> tuple[Place, str]:
    """Where its struct begins, and its source after that of any rule that it extends."""
    (place,) = find("kernels/rules/*.h", rf'^struct .*\n.*kName = "{name}";')
    text = place.path.read_text()
    struct, parts = text.splitlines()[place.line - 1].split()[1], []
    while struct:
        match = re.search(rf"^(//.*\n)*struct {struct}(?: : (\w+))? \{{\n(.*\n)*?\}};", text, re.M)
        if match is None:  # It is in another header.
            break
        struct = match[2]
        parts.append(match[0])
    return place, "\n\n".join(reversed(parts))
