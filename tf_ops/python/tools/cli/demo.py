"""`python -m tf_ops demo`: two models, each trained as it is and after `accelerate`."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

import tf_ops
from tf_ops.python.runtime import library
from tf_ops.python.tools.bench import models
from tf_ops.python.tools.bench.corpus import PARTS, Corpus


class StepTimer(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._start = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.seconds.append(time.perf_counter() - self._start)


class Progress(keras.callbacks.Callback):
    """Keras's bar, without its line for every step where the output is no terminal."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self._steps = steps
        self._every = 1 if sys.stdout.isatty() else max(1, steps // 5)
        self._bar = keras.utils.Progbar(steps, stateful_metrics=["loss"])

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if (batch + 1) % self._every == 0 or batch + 1 == self._steps:
            self._bar.update(batch + 1, [("loss", logs["loss"])])


Figures = tuple[float, float, float]  # Training loss, held-out loss, median seconds a step.
Examples = tuple[np.ndarray, np.ndarray]


def fit(
    model: keras.Model, examples: Examples, held_out: Examples, batch: int, accelerated: bool
) -> Figures:
    if accelerated:
        print(tf_ops.accelerate(model))
    timer, steps = StepTimer(), len(examples[0]) // batch
    history = model.fit(
        *examples, batch_size=batch, shuffle=False, verbose=0, callbacks=[timer, Progress(steps)]
    )
    return (
        history.history["loss"][0],
        model.evaluate(*held_out, batch_size=batch, verbose=0),
        statistics.median(timer.seconds),
    )


def train(
    corpus: Corpus,
    steps: int,
    optimizer: keras.Optimizer,
    loss: keras.Loss,
    seed: int = 0,
    accelerated: bool = False,
) -> Figures:
    """The model that predicts the next word."""
    batch = models.NEXT_TOKEN_BATCH
    model = models.next_token(corpus.vocabulary_size, seed)
    model.compile(optimizer, loss)
    held_out = corpus.examples(16 * batch, seed=1, held_out=True)
    return fit(model, corpus.examples(steps * batch, seed=seed), held_out, batch, accelerated)


def predict_words(corpus: Corpus, steps: int, accelerated: bool) -> Figures:
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return train(corpus, steps, keras.optimizers.Adam(), loss, accelerated=accelerated)


def classify_passages(corpus: Corpus, steps: int, accelerated: bool) -> Figures:
    batch, rows = models.NGRAM_BATCH, models.NGRAM_ROWS
    pooling = [keras.layers.Embedding(rows, 16, "zeros"), keras.layers.GlobalAveragePooling1D()]
    model = models.ngram_classifier(pooling, PARTS)
    model.compile(
        keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    held_out = corpus.ngram_bags(8 * batch, rows, seed=1, held_out=True)
    return fit(model, corpus.ngram_bags(steps * batch, rows, seed=0), held_out, batch, accelerated)


def compare(task: Callable[[Corpus, int, bool], Figures], corpus: Corpus, steps: int) -> None:
    results = {}
    for name, title in (("Keras", "Keras"), ("tf_ops", "After tf_ops.accelerate(model)")):
        print(f"\n{title}")
        results[name] = task(corpus, steps, name == "tf_ops")
    print(f"\n{'':<8}{'training loss':>15}{'held-out loss':>15}{'ms a step':>11}")
    for name, (training, held_out, seconds) in results.items():
        print(f"{name:<8}{training:>15.4f}{held_out:>15.4f}{seconds * 1e3:>11.1f}")
    speedup = results["Keras"][2] / results["tf_ops"][2]
    print(f"\nA step is {speedup:.2f} times as fast after that one call.")


def run(text: Path | None, steps: int) -> None:
    corpus = Corpus.of(text)
    print(f"tf_ops uses {library.ISA} on {library.num_threads()} threads.")
    if corpus.encoding not in ("utf_8", "ascii"):
        print(f"{text} is not UTF-8, and was read as {corpus.encoding}.")
    print(
        f"\n1. Predicting the next word of {text or 'the Python standard library'}: "
        f"{len(corpus.ids):,} tokens, {corpus.vocabulary_size:,} classes."
    )
    compare(predict_words, corpus, steps)
    print(
        f"\n2. Telling which of {PARTS} parts of that text a passage is from, by its words, pairs "
        f"and triples,\nhashed into a table of {models.NGRAM_ROWS:,} rows."
    )
    compare(classify_passages, corpus, (steps + 2) // 3)
    print(
        "\nThe gain depends on the model. The losses differ where an id repeats in a batch: tf_ops "
        "sums its\ngradients before squaring them, as Adam is defined, and Keras does not."
    )
