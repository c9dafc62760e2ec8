"""The part of `python -m tf_ops quality` that compares a table keyed by raw ids with hashing."""

import functools
import statistics
import warnings
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from tf_ops.python.nn.id_map import layout
from tf_ops.python.tools.bench.sizes import size

WIDTH, SEEDS = 16, size(3, 1)
STEPS, HELD_OUT, BATCH, CAPACITY, NEW_IDS, LIFE = size(
    (2000, 20, 1024, 20_000, 100, 300), (4, 1, 8, 9, 2, 3)
)
MakeTable = Callable[[int], keras.Layer]  # Given a capacity.


def keyed(evict: str | None = "lfu") -> MakeTable:
    return lambda capacity: tf_ops.layers.DynamicEmbedding(capacity, WIDTH, evict=evict)


def hashed(capacity: int) -> keras.Layer:
    """With Adam's two slots, it takes as many bytes as a keyed table with its map and samples."""
    row = 4 * WIDTH
    beside = sum(8 * np.prod(shape) for shape in layout.shapes(capacity, 1).values())
    bins = int(capacity + 1 + (beside + layout.SAMPLES * row) // (3 * row))
    return keras.layers.Pipeline([keras.layers.Hashing(bins), keras.layers.Embedding(bins, WIDTH)])


def drifting_stream(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Batches of items, and whether each was clicked.

    Items appear all the time. Each has its own appeal and rate of clicks, and fades with its age.
    """
    random, steps = np.random.default_rng(seed), STEPS + HELD_OUT
    count = NEW_IDS * (steps + 5 * LIFE)
    appeal, rates = random.lognormal(0, 1.5, count), 1 / (1 + np.exp(random.normal(0, 2, count)))
    fading = np.exp(np.arange(-5 * LIFE * NEW_IDS, 0) / (LIFE * NEW_IDS))
    items = np.empty((steps, BATCH), np.int64)
    for step in range(steps):
        first = step * NEW_IDS
        shares = np.cumsum(appeal[first : first + len(fading)] * fading)
        items[step] = first + np.searchsorted(shares, random.uniform(0, shares[-1], BATCH))
    clicks = random.random(items.shape) < rates[items]
    return random.integers(0, 2**63, count)[items], clicks.astype("float32")


def loss_on_a_stream(make: MakeTable, seed: int) -> float:
    """On the batches that follow those that it trained on."""
    keras.utils.set_random_seed(seed)
    ids = keras.Input([], dtype="int64")
    model = keras.Model(ids, keras.layers.Dense(1)(make(CAPACITY)(ids)))
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    model.compile(tf_ops.optimizers.Adam(0.003, lazy=True), loss, jit_compile=False)
    data = tf.data.Dataset.from_tensor_slices(drifting_stream(seed))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* has refused ids")
        model.fit(data.take(STEPS), shuffle=False, verbose=0)
    return model.evaluate(data.skip(STEPS), verbose=0)


def show(name: str, measure: Callable[[int], float]) -> None:
    values = [measure(seed) for seed in range(SEEDS)]
    spread = f"({min(values):.3f} to {max(values):.3f})"
    print(f"{name:<44}{statistics.mean(values):.3f} {spread}", flush=True)


def run(auc: Callable[[MakeTable, int], float]) -> None:
    """auc(make, seed) trains the ranker. Each table is asked for room for all its ids."""
    print("\nRaw ids, beside hashing in as many bytes. Held-out AUC.")
    for share in 1, 0.5:
        for name, make in ("keyed", keyed()), ("hashed", hashed):

            def scaled(ids: int, make: MakeTable = make, share: float = share) -> keras.Layer:
                return make(max(int(share * ids), 1))

            show(f"{name}, room for {share:.0%} of the ids", functools.partial(auc, scaled))
    print("Held-out loss on a drifting stream.")
    tables = {f"keyed, evict={evict!r}": keyed(evict) for evict in ("lfu", "lru", None)}
    for name, make in (tables | {"hashed": hashed}).items():
        show(name, functools.partial(loss_on_a_stream, make))
