"""The README's chart: whole steps of models that nothing but `accelerate` has changed."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from tf_ops.python.runtime.errors import UsageError
from tf_ops.python.tools.bench.measure import Result

# The workloads, and their labels.
MODELS = {
    "dlrm": "DLRM of keras-rs's layers,\n3.3 million rows",
    "ctr": "Click model with L2\non its tables",
    "towers": "Two towers of\nTensorFlow Recommenders",
    "deepfm": "DeepCTR's DeepFM",
    "demo": "Next word, of 28,000",
    "language model": "Language model of\nDistilGPT-2's size",
    "transformer": "Transformer with\na small vocabulary",
    "convolutional net": "Convolutional net",
}
# Each bar's label, how its rows' names begin, and its colour.
_BARS = [
    ("accelerate(model)", "fit after accelerate, ", "#d95f02"),
    ("accelerate(model, lazy=True)", "fit after accelerate with lazy=True, ", "#f4b183"),
]
_STOCK = ("Keras", "Recommenders")
_HEIGHT = 0.36


def check_available() -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise UsageError("--chart needs Matplotlib. Run: pip install matplotlib")


def draw(results: Sequence[Result], path: Path) -> None:
    ratios = {r.name: r.contestants[x].ratio for r in results for x in _STOCK if x in r.contestants}
    models = [each for each in MODELS if any(start + each in ratios for _, start, _ in _BARS)]
    if not models:
        raise UsageError('The chart needs the rows with the text "after accelerate".')
    figure = importlib.import_module("matplotlib.figure").Figure(
        (8, 1.2 + 0.55 * len(models)), layout="constrained"
    )
    axes = figure.subplots()
    for i, (label, start, color) in enumerate(_BARS):
        found = {y: ratios[start + x] for y, x in enumerate(models) if start + x in ratios}
        places = [y + (i - 0.5) * _HEIGHT for y in found]
        bars = axes.barh(places, list(found.values()), _HEIGHT, color=color, label=label)
        axes.bar_label(bars, fmt=" %.1f", fontsize=8)
    axes.set_yticks(range(len(models)), [MODELS[each] for each in models])
    axes.set_xlabel("A whole training step on a CPU: times as fast as before the call")
    axes.axvline(1, color="black", linewidth=0.6)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path)
