"""Rows that time models of stock layers, changed by nothing but `accelerate`."""

import functools
import importlib
import importlib.util
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

import tf_ops
from tf_ops.python.tools.bench import embedding_rows, models, workloads
from tf_ops.python.tools.bench.row import OURS, Row
from tf_ops.python.tools.bench.sizes import size
from tf_ops.python.tools.timing import Step

BATCH, BATCHES = size(1024, 8), 16
WORDS, WORD_BINS, ITEM_BINS, HISTORY = size((10, 50_000, 500_000, 50), (2, 20, 50, 3))
DEEPCTR_ROWS = size([100_000] * 9 + [10_000] * 9 + [1000] * 8, [50, 7])
FROZEN = "frozen tables"
TARGETS = {"ctr": (4.0, 6.0), "deepfm": (3.0, 5.0)}  # Exact, and lazy.

Trainable = tuple[keras.Model, tf.data.Dataset]  # A compiled model, and endless batches for it.


def batches(examples: object, batch: int = BATCH) -> tf.data.Dataset:
    return tf.data.Dataset.from_tensor_slices(examples).batch(batch).cache().repeat()


def ctr() -> Trainable:
    """A click model on hashed strings, an item, and a padded history of items."""
    keras.utils.set_random_seed(0)
    layers, count = keras.layers, BATCHES * BATCH

    def table(rows: int, **options: object) -> keras.Layer:
        l2 = keras.regularizers.L2(1e-6)
        return layers.Embedding(rows, 16, embeddings_regularizer=l2, **options)

    words = [keras.Input([], dtype="string") for _ in range(WORDS)]
    item, history = keras.Input([], dtype="int64"), keras.Input([HISTORY], dtype="int64")
    items, bins = table(ITEM_BINS, mask_zero=True), layers.Hashing(ITEM_BINS, mask_value=0)
    features = [table(WORD_BINS)(layers.Hashing(WORD_BINS)(each)) for each in words]
    features += [items(bins(item)), layers.GlobalAveragePooling1D()(items(bins(history)))]
    x = layers.Concatenate()(features)
    for units in (256, 128):
        x = layers.Dense(units, activation="relu")(x)
    model = keras.Model((*words, item, history), layers.Dense(1)(x))
    model.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True), jit_compile=False)

    seen = 1 + workloads.zipf_ids(ITEM_BINS, (count, 1 + HISTORY))
    is_real = np.arange(HISTORY) < np.random.default_rng(0).integers(1, HISTORY + 1, (count, 1))
    strings = map(tf.strings.as_string, workloads.zipf_ids(WORD_BINS, (WORDS, count)))
    inputs = (*strings, seen[:, 0], seen[:, 1:] * is_real)
    return model, batches((inputs, np.float32(seen[:, :1] % 2)))


def import_deepctr() -> ModuleType:
    """Its import starts a thread that asks the network for its newest version. This starts none."""
    importlib.import_module("requests")
    with mock.patch("threading.Thread"):
        package = importlib.import_module("deepctr")
    importlib.import_module("deepctr.models")
    return package


def deepctr(name: str = "DeepFM") -> Trainable:
    """That model with its defaults, on sparse features and 13 numbers."""
    keras.utils.set_random_seed(0)
    package, count = import_deepctr(), BATCHES * BATCH
    columns: Any = package.feature_column
    features = [columns.SparseFeat(f"id{i}", rows) for i, rows in enumerate(DEEPCTR_ROWS)]
    # Its linear part cannot take numbers on Keras 3.
    every = [*features, *(columns.DenseFeat(f"number{i}") for i in range(13))]
    model = getattr(package.models, name)(features, every)
    model.compile("adam", "binary_crossentropy", jit_compile=False)
    ids = [workloads.zipf_ids(rows, (count, 1), i) for i, rows in enumerate(DEEPCTR_ROWS)]
    numbers = np.random.default_rng(0).random((13, count, 1), np.float32)
    return model, batches(((*map(np.int32, ids), *numbers), np.float32(ids[0] % 2)))


def dlrm() -> Trainable:
    model = models.dlrm(importlib.import_module("keras_rs").layers.EmbedReduce, "dense")
    model.compile("adam", keras.losses.BinaryCrossentropy(from_logits=True), jit_compile=False)
    ids = [each.reshape(-1, each.shape[-1]) for each in embedding_rows.dlrm_ids()]
    shape = len(ids[0]), models.DLRM_NUMBERS
    numbers = np.random.default_rng(0).normal(size=shape).astype("float32")
    return model, batches(((numbers, *ids), np.float32(numbers[:, :1] > 0)))


def fit_step(model: keras.Model, data: tf.data.Dataset) -> Step:
    """The function that `fit` calls for each batch."""
    model.make_train_function()
    return functools.partial(model.train_function, iter(data))


def contestants(make: Callable[[], Trainable], lazy: bool) -> dict[str, Step]:
    ours = make()
    tf_ops.accelerate(ours[0], lazy=lazy)
    steps = {OURS: fit_step(*ours), "Keras": fit_step(*make())}
    return steps | ({FROZEN: fit_step(*_frozen(*make()))} if lazy else {})


def _frozen(model: keras.Model, data: tf.data.Dataset) -> Trainable:
    """The limit: its tables do not train."""
    for layer in (each for each in model.layers if hasattr(each, "embeddings")):
        layer.trainable = False
    return model, data


def rows() -> Iterator[Row]:
    makers: dict[str, Callable[[], Trainable]] = {"ctr": ctr}
    if importlib.util.find_spec("deepctr"):
        makers["deepfm"] = deepctr
    if embedding_rows.HAS_KERAS_RS:
        makers["dlrm"] = dlrm
    for name, make in makers.items():
        for call, lazy in ("", False), (" with lazy=True", True):
            targets = {"Keras": TARGETS[name][lazy]} if name in TARGETS else {}
            steps = functools.partial(contestants, make, lazy)
            yield Row(f"fit after accelerate{call}, {name}", steps, targets)
