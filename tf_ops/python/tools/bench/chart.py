"""The README's chart."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tf_ops.python.runtime.errors import UsageError
from tf_ops.python.tools.bench.measure import Figures, Result
from tf_ops.python.tools.bench.row import OURS

# For each panel, its rows and their labels.
PANELS = {
    "A whole training step": {
        "lazy Adam and dense ids, dlrm": "Recommender, 26 tables,\nupdating only the rows in use",
        "fit, recommender, every row trained": "Recommender, one table,\nupdating every row",
        "fit, language model": "Language model of\nDistilGPT-2's size",
        "fit, language model, width 256": "The same, a third as wide",
        "fit, transformer": "Transformer with\na small vocabulary",
        "fit, convolutional net": "Convolutional net",
    },
    "One part of a step, alone": {
        "AdamW, bert": "AdamW on BERT's weights",
        "AdamW with bfloat16 state, bert": "The same with 16-bit state",
        "Adam, sparse, every row trained": "Adam on a table of\na million rows",
        "cross-entropy as a Keras loss, logits": "The loss over 32,000 classes",
    },
}
_COLORS = {OURS: "#d95f02", "Keras XLA": "#7f9bb5", "PyTorch": "#b8b8b8"}


def check_available() -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise UsageError("--chart needs Matplotlib. Run: pip install matplotlib")


def draw(results: Sequence[Result], path: Path) -> None:
    by_name = {result.name: result.contestants for result in results}
    panels = {
        title: {k: v for k, v in rows.items() if k in by_name} for title, rows in PANELS.items()
    }
    panels = {title: rows for title, rows in panels.items() if rows}
    if not panels:
        names = "; ".join(name for rows in PANELS.values() for name in rows)
        raise UsageError(f"The chart needs one of these rows: {names}.")
    heights = [len(rows) for rows in panels.values()]
    figure = importlib.import_module("matplotlib.figure").Figure(
        (8, 1.6 + 0.55 * sum(heights)), layout="constrained"
    )
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for (axes,), (title, rows) in zip(grid, panels.items(), strict=True):
        _draw_panel(axes, [by_name[name] for name in rows])
        axes.set_yticks(range(len(rows)), rows.values())
        axes.set_title(title, loc="left", weight="bold")
    axes.set_xlabel("Times as fast as plain Keras, on a CPU")
    legend = {bars.get_label(): bars for (axes,) in grid for bars in axes.containers}
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path)


def _draw_panel(axes: Any, rows: list[dict[str, Figures]]) -> None:
    for offset, (peer, color) in enumerate(_COLORS.items(), -1):
        speeds = {
            i + 0.28 * offset: row["Keras"].seconds / row[peer].seconds
            for i, row in enumerate(rows)
            if peer in row
        }
        if speeds:
            label = peer.replace("Keras XLA", "Keras, compiled by XLA")
            bars = axes.barh(list(speeds), list(speeds.values()), 0.28, color=color, label=label)
            axes.bar_label(bars, fmt=" %.1f", fontsize=8)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
