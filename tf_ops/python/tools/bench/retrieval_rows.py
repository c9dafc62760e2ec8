"""Rows that time the losses and the metric of retrieval models."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

import tf_ops
from tf_ops.python.tools.bench import torch_peers, workloads
from tf_ops.python.tools.bench.row import OURS, Row
from tf_ops.python.tools.bench.sizes import size
from tf_ops.python.tools.timing import Step

ITEMS, BATCH, WIDTH, LARGE_BATCH = size((200_000, 4096, 64, 32_768), (50, 8, 4, 16))
CLASSES, SAMPLED, TEMPERATURE = *size((10**6, 8192), (100, 16)), 0.1
TFRS, PRODUCTS = "Recommenders", "square products"
HAS_RECOMMENDERS = all(map(importlib.util.find_spec, ["tensorflow_recommenders", "tf_keras"]))


def on_keras_2(function: Callable[..., Any]) -> Callable[..., Any]:
    """TensorFlow Recommenders takes `tf.keras` for Keras 2, which this process has not made it."""

    def run(*args: object) -> Any:
        with mock.patch.object(tf, "keras", importlib.import_module("tf_keras")):
            return function(*args)

    return run


@on_keras_2
def recommenders() -> Any:
    return importlib.import_module("tensorflow_recommenders")


def popularity(items: np.ndarray) -> np.ndarray:
    return (np.bincount(items.ravel())[items] / items.size).astype("float32")


@on_keras_2
def towers(accelerates: bool) -> Step:
    import tf_keras

    tfrs, layers = recommenders(), tf_keras.layers

    def tower() -> tf_keras.Model:
        dense = [layers.Dense(2 * WIDTH, activation="relu"), layers.Dense(WIDTH)]
        return tf_keras.Sequential(
            [layers.Embedding(ITEMS, WIDTH), *dense, layers.UnitNormalization()]
        )

    class Towers(tfrs.Model):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.users, self.items = tower(), tower()
            self.task = tfrs.tasks.Retrieval(temperature=TEMPERATURE, remove_accidental_hits=True)

        def compute_loss(self, batch: Any, training: bool = False) -> tf.Tensor:
            users, items, shares = batch
            given = {"candidate_sampling_probability": shares, "candidate_ids": items}
            return self.task(self.users(users), self.items(items), **given)

    model, items = Towers(), workloads.zipf_ids(ITEMS, (8, BATCH))
    model.compile(optimizer=tf_keras.optimizers.legacy.Adagrad(0.1))
    if accelerates:
        tf_ops.accelerate(model)
    users = np.random.default_rng(0).integers(0, ITEMS, items.shape)
    data = tf.data.Dataset.from_tensor_slices((users, items, popularity(items))).cache().repeat()
    return on_keras_2(functools.partial(model.make_train_function(), iter(data)))


def with_gradients(loss: Callable[..., tf.Tensor], *inputs: Any) -> Step:
    @tf.function
    def step(*tensors: tf.Tensor) -> object:
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            total = loss(*tensors)
        return total, tape.gradient(total, [*tensors, *tape.watched_variables()])

    return functools.partial(step, *inputs)


def unit_vectors(count: int, seed: int) -> tf.Tensor:
    return tf.math.l2_normalize(tf.random.stateless_normal([count, WIDTH], [seed, 0]), 1)


def square_products() -> Step:
    """As many operations as the loss's three products, in the shape that suits a processor best."""
    side = round((3 * BATCH**2 * WIDTH) ** (1 / 3) / 64) * 64 or 4
    matrix = workloads.normal((side, side))
    return functools.partial(tf.function(tf.matmul), matrix, matrix)


def in_batch(batch: int, with_peers: bool) -> dict[str, Step]:
    vectors, items = (
        (unit_vectors(batch, 0), unit_vectors(batch, 1)),
        workloads.zipf_ids(ITEMS, (batch,)),
    )
    ids, shares = tf.constant(items), tf.constant(popularity(items))

    def ours(queries: tf.Tensor, candidates: tf.Tensor) -> tf.Tensor:
        return tf_ops.nn.in_batch_softmax_loss(
            queries, candidates, ids, shares, TEMPERATURE, None, "sum"
        )

    steps = {OURS: with_gradients(ours, *vectors)}
    if not with_peers:
        return steps
    if HAS_RECOMMENDERS:
        make = functools.partial(recommenders().tasks.Retrieval, remove_accidental_hits=True)
        task = on_keras_2(functools.partial(make, temperature=TEMPERATURE))()
        theirs = functools.partial(task, candidate_sampling_probability=shares, candidate_ids=ids)
        steps[TFRS] = with_gradients(theirs, *vectors)
    return (
        steps
        | torch_peers.plain_and_compiled("in_batch", vectors, ids, shares, TEMPERATURE)
        | {PRODUCTS: square_products()}
    )


def sampled() -> dict[str, Step]:
    labels, inputs = workloads.zipf_ids(CLASSES, (BATCH, 1)), unit_vectors(BATCH, 0)

    def step(module: ModuleType) -> Step:
        weights, biases = tf.Variable(unit_vectors(CLASSES, 1)), tf.Variable(tf.zeros([CLASSES]))

        def loss(x: tf.Tensor) -> tf.Tensor:
            return tf.reduce_mean(
                module.sampled_softmax_loss(
                    weights, biases, tf.constant(labels), x, SAMPLED, CLASSES
                )
            )

        return with_gradients(loss, inputs)

    given = unit_vectors(CLASSES, 1), labels, inputs, SAMPLED
    peers = torch_peers.plain_and_compiled("sampled", *given)
    return {OURS: step(tf_ops.nn), "tf.nn": step(tf.nn), **peers}


def recall() -> dict[str, Step]:
    queries, catalogue = unit_vectors(BATCH, 0), unit_vectors(CLASSES, 1)
    ids = tf.constant(workloads.zipf_ids(CLASSES, (BATCH,)))
    given = queries, tf.gather(catalogue, ids), ids
    pairs = tf.data.Dataset.from_tensor_slices((tf.range(CLASSES, dtype=ids.dtype), catalogue))
    batches = pairs.batch(size(8192, 16)).cache()
    metrics = {OURS: tf_ops.metrics.FactorizedTopK(batches, [10])}
    if HAS_RECOMMENDERS:
        metrics[TFRS] = on_keras_2(recommenders().metrics.FactorizedTopK)(batches, [10])

    def step(metric: Any) -> Step:
        return functools.partial(
            tf.function(lambda *x: [metric.update_state(*x), metric.result()][1]), *given
        )

    peer = torch_peers.plain("recall", queries, catalogue, ids)
    return {name: step(x) for name, x in metrics.items()} | peer


def rows() -> Iterator[Row]:
    if HAS_RECOMMENDERS:
        yield Row(
            "fit after accelerate, towers",
            lambda: {OURS: towers(True), TFRS: towers(False)},
            {TFRS: 3.5},
        )
    yield Row("in-batch softmax", functools.partial(in_batch, BATCH, True), {PRODUCTS: 0.6})
    large = functools.partial(in_batch, LARGE_BATCH, False)
    yield Row("in-batch softmax, 32,768 queries", large, {}, memory_limit=200e6, memory_apart=True)
    yield Row("sampled softmax", sampled, {"tf.nn": 2.5})
    yield Row("recall@10 among a million candidates", recall, {TFRS: 3})
