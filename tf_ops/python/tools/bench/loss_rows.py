"""Rows that time a cross-entropy and its gradient."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tf_ops import losses, nn
from tf_ops.python.tools.bench import torch_peers, workloads
from tf_ops.python.tools.bench.row import OURS, TENTH, Row
from tf_ops.python.tools.timing import Step


def with_gradient(loss: Callable[..., tf.Tensor], *inputs: tf.Tensor, xla: bool = False) -> Step:
    @tf.function(autograph=False, jit_compile=xla)
    def step(*tensors: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            value = tf.reduce_mean(loss(*tensors))
        return value, tape.gradient(value, tensors)

    return lambda: step(*inputs)


def labels_for(rows: int, classes: int) -> tf.Tensor:
    return tf.random.stateless_uniform([rows], [0, 0], maxval=classes, dtype=tf.int64)


def sparse(rows: int, classes: int) -> dict[str, Step]:
    logits, labels = 50 * workloads.normal((rows, classes)), labels_for(rows, classes)
    stock = partial(tf.nn.sparse_softmax_cross_entropy_with_logits, labels)
    return {
        OURS: with_gradient(partial(nn.sparse_softmax_cross_entropy_with_logits, labels), logits),
        "tf.nn": with_gradient(stock, logits),
        "tf.nn XLA": with_gradient(stock, logits, xla=True),
    }


def keras_losses() -> dict[str, Step]:
    logits, labels = 50 * workloads.normal((2048, 32_000)), labels_for(2048, 32_000)
    peers = (
        (OURS, losses, False),
        ("Keras", keras.losses, False),
        ("Keras XLA", keras.losses, True),
    )
    return {
        name: with_gradient(
            partial(module.SparseCategoricalCrossentropy(True), labels), logits, xla=xla
        )
        for name, module, xla in peers
    } | torch_peers.cross_entropy(logits, labels)


def more_rows() -> dict[str, Step]:
    return {OURS: sparse(4000, 32_000)[OURS], TENTH: sparse(400, 32_000)[OURS]}


def linear() -> dict[str, Step]:
    inputs, labels = (
        (workloads.normal((8192, 256)), workloads.normal((256, 32_000))),
        labels_for(8192, 32_000),
    )
    return {
        OURS: with_gradient(lambda x, w: nn.linear_cross_entropy(x, w, labels), *inputs),
        "matmul, tf.nn": with_gradient(
            lambda x, w: tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x @ w), *inputs
        ),
    }


def rows() -> Iterator[Row]:
    yield Row(
        "cross-entropy, logits",
        partial(sparse, 2048, 32_000),
        {"tf.nn": 3.5},
        traffic=12 * 2048 * 32_000,
    )
    yield Row("cross-entropy with ten times the rows, logits", more_rows, {TENTH: 1 / 12})
    yield Row("cross-entropy as a Keras loss, logits", keras_losses, {"Keras": 3.5})
    for shape in ((1_000_000, 2), (200_000, 10), (20_000, 100), (1, 16_000_000)):
        yield Row(
            "cross-entropy, {:,} x {:,}".format(*shape), partial(sparse, *shape), {"tf.nn": 0.95}
        )
    yield Row(
        "linear_cross_entropy, 8,192 x 256 x 32,000",
        linear,
        {"matmul, tf.nn": 1},
        memory_share=0.25,
    )
