"""The library's account of its ops, kernels and rules, as they registered themselves."""

from dataclasses import dataclass
from pathlib import Path

Entry = dict[str, str]
_PACKAGE = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Place:
    """A line of source."""

    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass(frozen=True)
class RuleInfo:
    """What a rule's header declares.

    Attributes:
        row_slots: Those of the slots that have one value for each row.
        scalar_slots: Those that have one for the whole variable.
        wide_slots: Those that never have 16 bits.
        required: Those of the hyperparameters that have no default.
        layerwise: Whether its step depends on the whole variable.
    """

    name: str
    place: Place
    formula: str
    slots: list[str]
    row_slots: list[str]
    scalar_slots: list[str]
    wide_slots: list[str]
    hypers: list[str]
    required: list[str]
    layerwise: bool


@dataclass(frozen=True)
class OpInfo:
    """Where an op and its kernels are registered.

    Attributes:
        rules: Those that it runs, each with the attribute's value that selects it, or "".
    """

    definition: Place
    kernel: Place
    xla_kernel: Place | None
    rules: dict[str, str]


def rules(entries: list[Entry]) -> dict[str, RuleInfo]:
    return {
        name: RuleInfo(
            name,
            _place(entry),
            entry["formula"],
            slots=entry["slots"].split(),
            row_slots=entry["row_slots"].split(),
            scalar_slots=entry["scalar_slots"].split(),
            wide_slots=entry["wide_slots"].split(),
            hypers=entry["hypers"].split(),
            required=entry["required"].split(),
            layerwise=bool(entry["layerwise"]),
        )
        for name, entry in _of_kind(entries, "rule").items()
    }


def ops(entries: list[Entry]) -> dict[str, OpInfo]:
    """By their names without the namespace."""
    kernels, xla_kernels = _of_kind(entries, "kernel"), _of_kind(entries, "xla")
    uses = [entry for entry in entries if entry["kind"] == "use"]
    return {
        name.removeprefix("TfOps>"): OpInfo(
            _place(entry),
            _place(kernels[name]),
            _place(xla_kernels[name]) if name in xla_kernels else None,
            {use["rule"]: use["when"] for use in uses if use["name"] == name},
        )
        for name, entry in _of_kind(entries, "op").items()
    }


def _of_kind(entries: list[Entry], kind: str) -> dict[str, Entry]:
    return {entry["name"]: entry for entry in entries if entry["kind"] == kind}


def _place(entry: Entry) -> Place:
    """The compiler's paths start at the folder that holds the package."""
    return Place(_PACKAGE.parent / entry["file"], int(entry["line"]))
