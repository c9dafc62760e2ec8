"""`python -m tf_ops demo`: two models, each trained as it is and after `accelerate`."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

import tf_ops
from tf_ops.python.runtime import library
from tf_ops.python.tools.bench import models
from tf_ops.python.tools.bench.corpus import PARTS, Corpus
from tf_ops.python.tools.bench.row import OURS

CHECKS = 10  # Of the held-out loss, during Keras's steps.
PATIENCE = 3  # After `accelerate`, a model may take so many times Keras's steps to reach its loss.
KERAS, XLA = "Keras", "Keras with XLA"

Examples = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Task:
    """`make` builds and compiles the model, always with the same first weights."""

    make: Callable[[], keras.Model]
    training: Callable[[int], Examples]  # Gives that many examples.
    held_out: Examples
    batch: int


class Check(NamedTuple):
    loss: float  # On the held-out examples.
    steps: int
    seconds: float  # Of all those steps, with the tracing and any compiling in the first.


class Course(keras.callbacks.Callback):
    """Times the steps, and checks the held-out loss. It stops training once that is at the goal."""

    def __init__(self, task: Task, every: int, goal: float = -math.inf, before: float = 0) -> None:
        """`before` is the seconds of any work before the first step that counts too."""
        super().__init__()
        self._task, self._every, self._goal, self._before = task, every, goal, before
        self.seconds: list[float] = []
        self.checks: list[Check] = []

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._start = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.seconds.append(time.perf_counter() - self._start)
        if (batch + 1) % self._every == 0:
            loss = self.model.evaluate(*self._task.held_out, self._task.batch, verbose=0)
            seconds = self._before + sum(self.seconds)
            self.checks.append(Check(loss, batch + 1, seconds))
            print(f"  step {batch + 1:>4}, {seconds:5.1f} s: held-out loss {loss:.4f}")
            self.model.stop_training = loss <= self._goal

    def run(self, model: keras.Model, examples: Examples) -> "Course":
        model.fit(*examples, self._task.batch, shuffle=False, verbose=0, callbacks=[self])
        return self


def predicting_words(corpus: Corpus) -> Task:
    def make() -> keras.Model:
        model = models.next_token(corpus.vocabulary_size)
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        return model

    batch = models.NEXT_TOKEN_BATCH
    held_out = corpus.examples(16 * batch, seed=1, held_out=True)
    return Task(make, lambda count: corpus.examples(count, seed=0), held_out, batch)


def classifying_passages(corpus: Corpus) -> Task:
    batch, rows = models.NGRAM_BATCH, models.NGRAM_ROWS

    def make() -> keras.Model:
        pooling = [keras.layers.Embedding(rows, 16, "zeros"), keras.layers.GlobalAveragePooling1D()]
        model = models.ngram_classifier(pooling, PARTS)
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.01), loss)
        return model

    held_out = corpus.ngram_bags(8 * batch, rows, seed=1, held_out=True)
    return Task(make, lambda count: corpus.ngram_bags(count, rows, seed=0), held_out, batch)


def compare(task: Task, steps: int, peers: Sequence[str] = (KERAS,)) -> None:
    """Trains with Keras, and then after `accelerate` until the held-out loss is the lowest."""
    every, count = max(steps // CHECKS, 1), steps * task.batch
    inputs, labels = task.training(PATIENCE * count)
    courses = {}
    for name in peers:
        print(f"\n{name}")
        model = task.make()
        model.jit_compile = name == XLA
        courses[name] = Course(task, every).run(model, (inputs[:count], labels[:count]))
    goal = min(check.loss for course in courses.values() for check in course.checks)
    model, start = task.make(), time.perf_counter()
    report = tf_ops.accelerate(model)
    ours = Course(task, every, goal, before=time.perf_counter() - start)
    print(f"\nAfter tf_ops.accelerate(model)\n{report}")
    show(courses | {OURS: ours.run(model, (inputs, labels))})


def show(courses: dict[str, Course]) -> None:
    best = {name: min(course.checks) for name, course in courses.items()}
    medians = {name: statistics.median(course.seconds) for name, course in courses.items()}
    print(f"\n{'':<15}{'held-out loss':>15}{'steps':>8}{'seconds':>9}{'ms a step':>11}")
    for name, (loss, taken, seconds) in best.items():
        print(f"{name:<15}{loss:>15.4f}{taken:>8}{seconds:>9.1f}{medians[name] * 1e3:>11.1f}")
    print()
    for name in list(courses)[:-1]:
        reached = [check for check in courses[OURS].checks if check.loss <= best[name].loss]
        outcome = (
            f"reaches its held-out loss {best[name].seconds / reached[0].seconds:.1f} times as "
            f"fast, at step {reached[0].steps}"
            if reached
            else f"did not reach its held-out loss in {len(courses[OURS].seconds)} steps"
        )
        gain = medians[name] / medians[OURS]
        print(f"Beside {name}, tf_ops takes a step {gain:.1f} times as fast, and {outcome}.")


def warm_up(peers: Sequence[str]) -> None:
    """Some work is done only once in a process. It must not count against the first to train."""
    model = keras.Sequential([keras.layers.Dense(1)])
    for name in peers:
        model.compile("adam", "mse", jit_compile=name == XLA)
        model.fit(np.ones([1, 1]), np.ones([1, 1]), verbose=0)


def run(text: Path | None, steps: int, xla: bool = False) -> None:
    corpus, peers = Corpus.of(text), [KERAS, XLA] if xla else [KERAS]
    print(f"tf_ops uses {library.ISA} on {library.num_threads()} threads.")
    if corpus.encoding not in ("utf_8", "ascii"):
        print(f"{text} is not UTF-8, and was read as {corpus.encoding}.")
    print(
        f"\n1. Predicting the next word of {text or 'the Python standard library'}: "
        f"{len(corpus.ids):,} tokens, {corpus.vocabulary_size:,} classes."
    )
    warm_up(peers)
    compare(predicting_words(corpus), steps, peers)
    print(
        f"\n2. Telling which of {PARTS} parts of that text a passage is from, by its words, pairs "
        f"and triples,\nhashed into a table of {models.NGRAM_ROWS:,} rows."
    )
    compare(classifying_passages(corpus), (steps + 2) // 3, peers)
    print(
        "\nThe gain depends on the model. Keras and tf_ops need not take as many steps. They "
        "differ where an id\nrepeats in a batch: tf_ops sums its gradients before squaring them, "
        "as Adam is defined, and Keras does not."
    )
