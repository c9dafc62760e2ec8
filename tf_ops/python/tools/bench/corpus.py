"""Text as examples for a next-token model."""

import re
import sysconfig
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import numpy as np

from tf_ops.python.runtime.errors import UsageError

CONTEXT = 8
PASSAGE, PARTS = 32, 16
MAX_VOCABULARY = 32_000
MIN_TOKENS = 2 * (CONTEXT + 1)

_ODD = np.uint64(0x9E3779B97F4A7C15)
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # The scripts that put no spaces between words.


@dataclass(frozen=True)
class Corpus:
    ids: np.ndarray
    vocabulary_size: int
    encoding: str = "utf_8"  # What the file was taken to have.

    @classmethod
    def of(cls, path: Path | None = None) -> "Corpus":
        """The words of a file, or by default of the top level of Python's standard library."""
        text, encoding = read_text(path) if path else (_standard_library(), "utf_8")
        tokens = words(text)
        if len(tokens) < MIN_TOKENS:
            raise UsageError(
                f"{path or 'The standard library'} holds {len(tokens)} words, and training needs "
                f"at least {MIN_TOKENS}."
            )
        common = Counter(tokens).most_common(MAX_VOCABULARY - 1)
        numbers = {token: number for number, (token, _) in enumerate(common, 1)}  # 0 is the rest.
        ids = np.array([numbers.get(token, 0) for token in tokens], np.int32)
        return cls(ids, len(common) + 1, encoding)

    def examples(
        self, count: int, seed: int, held_out: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Random contexts and their next tokens. Every tenth position is held out."""
        windows = np.lib.stride_tricks.sliding_window_view(self.ids, CONTEXT + 1)
        starts = np.flatnonzero((np.arange(len(windows)) % 10 == 0) == held_out)
        chosen = windows[np.random.default_rng(seed).choice(starts, count)]
        return chosen[:, :-1], chosen[:, -1]

    def ngram_bags(
        self, count: int, rows: int, seed: int, held_out: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Random passages as hashed words, pairs and triples, and which part of the text each is
        in.

        Every tenth passage is held out.
        """
        length = min(PASSAGE, len(self.ids) // 2)
        passages = (
            self.ids[: len(self.ids) // length * length].reshape(-1, length).astype(np.uint64)
        )
        numbers = np.flatnonzero((np.arange(len(passages)) % 10 == 0) == held_out)
        chosen = np.random.default_rng(seed).choice(numbers, count)
        hashes, bags = np.zeros([count, length + 1], np.uint64), []
        for n in range(3):
            hashes = (hashes[:, :-1] + passages[chosen, n:] + np.uint64(1)) * _ODD
            bags.append((hashes >> np.uint64(32)) % np.uint64(rows))
        return np.concatenate(bags, 1).astype(np.int32), chosen * PARTS // len(passages)


def words(text: str) -> list[str]:
    """Each word, or character of an unspaced script, with the marks and joiners that it carries."""
    text = unicodedata.normalize("NFC", text)
    marks = "\u200c\u200d" + "".join(c for c in set(text) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W{_UNSPACED}]"
    return re.findall(rf"[{_UNSPACED}][{marks}]*|{letter}(?:{letter}|[{marks}])*", text)


def read_text(path: Path) -> tuple[str, str]:
    """The text and its encoding."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if not data:
        raise UsageError(f"{path} is empty.")
    text = charset_normalizer.from_bytes(data).best()
    if text is None or "\0" in str(text):
        raise UsageError(f"{path} is a binary file, or text in an unknown encoding. Try UTF-8.")
    return str(text), text.encoding


def _standard_library() -> str:
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "\n".join(path.read_text("utf-8", errors="replace") for path in sources)
