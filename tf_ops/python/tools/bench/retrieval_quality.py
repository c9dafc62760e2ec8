"""The part of `python -m tf_ops quality` that trains TensorFlow Recommenders' two towers."""

import statistics
import time
from typing import Any

import numpy as np
import tensorflow as tf

import tf_ops
from tf_ops.python.tools.bench import retrieval_rows
from tf_ops.python.tools.bench.sizes import size

EPOCHS, SEEDS, BATCH, WIDTH, TEMPERATURE = *size((10, 3, 4096, 64), (1, 1, 8, 4)), 0.2


@retrieval_rows.on_keras_2
def train(
    training: np.ndarray, held_out: np.ndarray, accelerates: bool, seed: int
) -> tuple[float, float, float]:
    """The held-out recall@10 among all items, and the seconds of `fit` and of `evaluate`."""
    import tf_keras

    tfrs, layers = retrieval_rows.recommenders(), tf_keras.layers
    tf_keras.utils.set_random_seed(seed)
    counts = np.r_[training, held_out].max(0) + 1
    shares = tf.constant(
        np.bincount(training[:, 1], minlength=counts[1]) / len(training), "float32"
    )

    class Towers(tfrs.Model):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.users, self.items = (
                tf_keras.Sequential([layers.Embedding(count, WIDTH), layers.UnitNormalization()])
                for count in counts
            )
            ids = tf.data.Dataset.range(counts[1], output_type=training.dtype).batch(BATCH)
            catalogue = ids.map(lambda each: (each, self.items(each)))
            self.task = tfrs.tasks.Retrieval(
                metrics=tfrs.metrics.FactorizedTopK(catalogue, [10]),
                temperature=TEMPERATURE,
                remove_accidental_hits=True,
            )

        def compute_loss(self, pairs: Any, training: bool = False) -> tf.Tensor:
            users, items = pairs[:, 0], pairs[:, 1]
            given = {
                "candidate_sampling_probability": tf.gather(shares, items),
                "candidate_ids": items,
            }
            return self.task(
                self.users(users), self.items(items), compute_metrics=not training, **given
            )

    model = Towers()
    model.compile(optimizer=tf_keras.optimizers.legacy.Adagrad(0.1))
    if accelerates:
        tf_ops.accelerate(model)
    start = time.perf_counter()
    model.fit(training, batch_size=BATCH, epochs=EPOCHS, verbose=0)
    middle = time.perf_counter()
    recall = model.evaluate(held_out, batch_size=BATCH, verbose=0)[0]
    return recall, middle - start, time.perf_counter() - middle


def run(training: np.ndarray, held_out: np.ndarray) -> None:
    if not retrieval_rows.HAS_RECOMMENDERS:
        return print("\nInstall tensorflow-recommenders and tf_keras to compare retrieval too.")
    print("\nTwo towers. Held-out recall@10, and the seconds of fit and of evaluate.")
    for name, accelerates in ("TensorFlow Recommenders", False), ("after accelerate", True):
        runs = [train(training, held_out, accelerates, seed) for seed in range(SEEDS)]
        recall, fit, evaluate = map(statistics.mean, zip(*runs, strict=True))
        print(f"{name:<26}{recall:.4f}{fit:>8.1f}{evaluate:>6.1f}", flush=True)
