"""What `accelerate` returns."""

import itertools
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

_WIDTHS = (24, 7, 62)


@dataclass(frozen=True)
class Entry:
    """One row of the report.

    Attributes:
        part: The optimizer, loss, layers or setting that it is about.
        changed: False if that was left as it is.
        note: What changed, or why not.
        advice: What the user could do about it, if anything.
    """

    part: str
    changed: bool
    note: str
    advice: str = ""


@dataclass
class Report:
    """Print it, or read its `entries`."""

    entries: list[Entry] = field(default_factory=list)

    def changed(self, part: str, note: str) -> None:
        self._add(Entry(part, True, note, ""))

    def left(self, part: str, note: str, advice: str = "") -> None:
        self._add(Entry(part, False, note, advice))

    def _add(self, entry: Entry) -> None:
        if entry not in self.entries:
            self.entries.append(entry)

    def __repr__(self) -> str:
        rows = [("Part", "Status", "What, and why")]
        for entry in sorted(self.entries, key=lambda each: not each.changed):
            advice = f" -> {entry.advice}" if entry.advice else ""
            rows.append((entry.part, "changed" if entry.changed else "left", entry.note + advice))
        first = max(_WIDTHS[0], *(len(word) for row in rows for word in row[0].split()))
        widths = (first, *_WIDTHS[1:])
        rows.insert(1, ("-" * widths[0], "-" * widths[1], "-" * widths[2]))
        return "\n".join(line for row in rows for line in _lines(row, widths))


def _lines(row: Sequence[str], widths: Sequence[int]) -> list[str]:
    cells = [
        textwrap.wrap(text, width, break_on_hyphens=False)
        for text, width in zip(row, widths, strict=True)
    ]
    return [
        "  ".join(map(str.ljust, parts, widths)).rstrip()
        for parts in itertools.zip_longest(*cells, fillvalue="")
    ]


def listed(names: Sequence[str]) -> str:
    """The first few."""
    names = list(dict.fromkeys(names))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
