"""`python -m tf_ops demo`: one model, trained by stock Keras and by tf_ops."""

import statistics
import sys
import time
from pathlib import Path
from typing import Any

import keras

import tf_ops
from tf_ops.python.runtime import library
from tf_ops.python.tools.bench import models
from tf_ops.python.tools.bench.corpus import Corpus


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


def train(
    corpus: Corpus, steps: int, optimizer: Any, loss: Any, seed: int = 0
) -> tuple[float, float, float]:
    """Returns the mean training loss, the held-out loss and the median seconds a step."""
    batch = models.NEXT_TOKEN_BATCH
    model = models.next_token(corpus.vocabulary_size, seed)
    model.compile(optimizer, loss)
    timer = StepTimer()
    history = model.fit(
        *corpus.examples(steps * batch, seed=seed),
        batch_size=batch,
        shuffle=False,
        verbose=0,
        callbacks=[timer, Progress(steps)],
    )
    held_out = corpus.examples(16 * batch, seed=1, held_out=True)
    return (
        history.history["loss"][0],
        model.evaluate(*held_out, batch_size=batch, verbose=0),
        statistics.median(timer.seconds),
    )


def run(text: Path | None, steps: int) -> None:
    corpus = Corpus.of(text)
    print(
        f"Predicting the next word of {text or 'the Python standard library'}: "
        f"{len(corpus.ids):,} tokens, {corpus.vocabulary_size:,} classes."
    )
    print(f"tf_ops uses {library.ISA} on {library.num_threads()} threads.")
    results = {}
    for name, module in (("Keras", keras), ("tf_ops", tf_ops)):
        print(f"\n{name}")
        loss = module.losses.SparseCategoricalCrossentropy(from_logits=True)
        results[name] = train(corpus, steps, module.optimizers.Adam(), loss)

    print(f"\n{'':<8}{'training loss':>15}{'held-out loss':>15}{'ms a step':>11}")
    for name, (training, held_out, seconds) in results.items():
        print(f"{name:<8}{training:>15.4f}{held_out:>15.4f}{seconds * 1e3:>11.1f}")
    print(
        f"\nA step is {results['Keras'][2] / results['tf_ops'][2]:.2f} times as fast with tf_ops. "
        "The gain depends on the model.\nThe losses differ a little where a token repeats in a "
        "batch: tf_ops sums its gradients before\nsquaring them, as Adam is defined, and Keras "
        "does not."
    )
