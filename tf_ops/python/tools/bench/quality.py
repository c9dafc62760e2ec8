"""`python -m tf_ops quality`: the held-out quality of lazy updates, raw ids and retrieval."""

import statistics
import time
from pathlib import Path

import keras
import numpy as np

import tf_ops
from tf_ops.python.runtime.errors import UsageError
from tf_ops.python.tools.bench import keyed_quality, retrieval_quality
from tf_ops.python.tools.bench.keyed_quality import MakeTable
from tf_ops.python.tools.bench.sizes import size

EPOCHS, SEEDS, BATCH, NEGATIVES, TARGET = size(20, 1), size(3, 1), 1024, 20, 0.7
MODES = {"exact": False, "lazy": True, "strict": "strict"}
REGULARIZATIONS = {"weight_decay=0.2": (0.2, 0.0), "l2=3e-6": (None, 3e-6)}


class Histories:
    """Users and items, numbered from 0. Each user's last item is held out."""

    def __init__(self, path: Path) -> None:
        try:
            lines = [line.split()[1:] for line in path.read_text("utf-8-sig").splitlines()]
        except (OSError, UnicodeError) as error:
            raise UsageError(f"Cannot read {path}: {error}") from None
        histories = [line for line in lines if len(line) > 1]
        if not histories:
            raise UsageError(f"No line of {path} has a user's id and then two items or more.")
        names, items = np.unique(np.concatenate(histories), return_inverse=True)
        lengths = list(map(len, histories))
        is_last = np.isin(np.arange(len(items)), np.cumsum(lengths) - 1)
        pairs = np.stack([np.repeat(np.arange(len(histories)), lengths), items], 1)
        self.users, self.items = len(histories), len(names)
        self.training, self.held_out = pairs[~is_last], pairs[is_last]


def ranker(
    data: Histories, decay: float | None, l2: float, make: MakeTable | None = None
) -> keras.Model:
    """Its output is how much more a user likes one item than another."""
    ids, penalty = keras.Input([3], dtype="int64"), keras.regularizers.L2(l2) if l2 else None
    users, items = (
        make(rows) if make else keras.layers.Embedding(rows, 16, embeddings_regularizer=penalty)
        for rows in (data.users, data.items)
    )
    margin = keras.ops.sum(users(ids[:, 0]) * (items(ids[:, 1]) - items(ids[:, 2])), 1)
    model = keras.Model(ids, margin)
    optimizer = keras.optimizers.Adam(0.01, weight_decay=decay)
    model.compile(optimizer, lambda _, margin: keras.ops.softplus(-margin), jit_compile=False)
    return model


def train(
    data: Histories,
    decay: float | None,
    l2: float,
    mode: str,
    seed: int,
    make: MakeTable | None = None,
) -> tuple[float, float]:
    """The held-out AUC against random items, and the seconds of a step."""
    keras.utils.set_random_seed(seed)
    model, random = ranker(data, decay, l2, make), np.random.default_rng(seed)
    tf_ops.accelerate(model, lazy=MODES[mode])  # type: ignore[arg-type]

    def with_negatives(pairs: np.ndarray) -> np.ndarray:
        return np.c_[pairs, random.integers(0, data.items, len(pairs))]

    times = []
    for _ in range(EPOCHS):
        x, start = with_negatives(random.permutation(data.training)), time.perf_counter()
        model.fit(x, np.zeros(len(x)), batch_size=BATCH, shuffle=False, verbose=0)
        times.append((time.perf_counter() - start) / -(-len(x) // BATCH))
    margins = model(with_negatives(np.repeat(data.held_out, NEGATIVES, 0)))
    return float(np.mean(np.sign(margins) + 1) / 2), statistics.median(times)


def run(file: Path) -> None:
    data = Histories(file)

    def measure(name: str, decay: float | None, l2: float, mode: str) -> float:
        aucs, seconds = zip(*(train(data, decay, l2, mode, s) for s in range(SEEDS)), strict=True)
        spread, mean = f"({min(aucs):.3f} to {max(aucs):.3f})", statistics.mean(aucs)
        print(
            f"{name:<18}{mode:<8}{mean:.3f} {spread}{statistics.median(seconds) * 1e3:>7.2f} ms",
            end="",
        )
        return mean

    print(
        f"{data.users:,} users, {data.items:,} items. Held-out AUC over {SEEDS} seeds, and a step."
    )
    none = measure("none", None, 0.0, "exact")
    for name, (decay, l2) in REGULARIZATIONS.items():
        gains = {}
        for mode in MODES:
            print(flush=True)
            gains[mode] = measure(name, decay, l2, mode) - none
            if mode != "exact" and gains["exact"] > 0:
                share = gains[mode] / gains["exact"]
                verdict = f", target {TARGET:.0%}: {'met' if share >= TARGET else 'MISSED'}"
                print(f"  {share:.0%} of the gain{verdict if mode == 'lazy' else ''}", end="")
    print()
    keyed_quality.run(lambda make, seed: train(data, 0.2, 0.0, "lazy", seed, make)[0])
    retrieval_quality.run(data.training, data.held_out)
