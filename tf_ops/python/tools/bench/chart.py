"""The README's chart."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from tf_ops.python.runtime.errors import UsageError
from tf_ops.python.tools.bench.measure import Result
from tf_ops.python.tools.bench.row import OURS

ROWS = (
    "AdamW, bert",
    "AdamW with bfloat16 state, bert",
    "Adam, sparse",
    "Keras Adagrad, sparse",
    "cross-entropy as a Keras loss, logits",
    "fit, demo",
    "fit, recommender",
    "fit with lazy=True, recommender",
    "fit, transformer",
    "fit, convolutional net",
)
_COLORS = {OURS: "#d95f02", "Keras XLA": "#7f9bb5", "PyTorch": "#b8b8b8"}


def check_available() -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise UsageError("--chart needs Matplotlib. Run: pip install matplotlib")


def draw(results: Sequence[Result], path: Path) -> None:
    by_name = {result.name: result.contestants for result in results}
    rows = [name for name in ROWS if name in by_name]
    if not rows:
        raise UsageError(f"The chart needs one of these rows: {'; '.join(ROWS)}.")
    figure = importlib.import_module("matplotlib.figure").Figure(
        (8, 1 + 0.5 * len(rows)), layout="constrained"
    )
    axes = figure.subplots()
    for offset, (peer, color) in enumerate(_COLORS.items(), -1):
        speeds = {
            i + 0.28 * offset: by_name[row]["Keras"].seconds / by_name[row][peer].seconds
            for i, row in enumerate(rows)
            if peer in by_name[row]
        }
        bars = axes.barh(list(speeds), list(speeds.values()), 0.28, color=color, label=peer)
        axes.bar_label(bars, fmt=" %.1f", fontsize=8)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.set_yticks(range(len(rows)), rows)
    axes.set_xlabel("Times as fast as stock Keras")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path)
