"""Text as examples for a next-token model."""

import codecs
import re
import sysconfig
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tf_ops.python.errors import UsageError

CONTEXT = 8
MAX_VOCABULARY = 32_000
MIN_TOKENS = 2 * (CONTEXT + 1)

# UTF-32's marks come first, because the little-endian one begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# A word, or one character of the scripts that put no spaces between words.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


@dataclass(frozen=True)
class Corpus:
    ids: np.ndarray
    vocabulary_size: int

    @classmethod
    def of(cls, path: Path | None = None) -> "Corpus":
        """The words of a file, or by default of the top level of Python's standard library."""
        text = read_text(path) if path else _standard_library()
        tokens = _TOKEN.findall(unicodedata.normalize("NFC", text))
        if len(tokens) < MIN_TOKENS:
            raise UsageError(
                f"{path or 'The standard library'} holds {len(tokens)} words, and training needs "
                f"at least {MIN_TOKENS}."
            )
        common = Counter(tokens).most_common(MAX_VOCABULARY - 1)
        numbers = {token: number for number, (token, _) in enumerate(common, 1)}  # 0 is the rest.
        return cls(np.array([numbers.get(token, 0) for token in tokens], np.int32), len(common) + 1)

    def examples(
        self, count: int, seed: int, held_out: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Random contexts and their next tokens. Every tenth position is held out."""
        windows = np.lib.stride_tricks.sliding_window_view(self.ids, CONTEXT + 1)
        starts = np.flatnonzero((np.arange(len(windows)) % 10 == 0) == held_out)
        chosen = windows[np.random.default_rng(seed).choice(starts, count)]
        return chosen[:, :-1], chosen[:, -1]


def read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if not data:
        raise UsageError(f"{path} is empty.")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{path} is not UTF-8 or UTF-16 text (see byte {error.start}). If it is text in "
            "another encoding, save it as UTF-8."
        ) from error
    if "\0" in text or len(re.findall("[\x01-\x08\x0e-\x19]", text)) > len(text) / 100:
        raise UsageError(f"{path} is a binary file, not text.")
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in its spaces and line ends: their zero bytes are on one side.
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if max(even, odd) > len(data) / 50 + 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8-sig"


def _standard_library() -> str:
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "\n".join(path.read_text("utf-8", errors="replace") for path in sources)
