"""Rows that time a cross-entropy and its gradient."""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import keras
import tensorflow as tf

from tf_ops import losses, nn
from tf_ops.python.tools.bench import models, torch_peers, workloads
from tf_ops.python.tools.bench.row import OURS, TENTH, Row
from tf_ops.python.tools.bench.sizes import size
from tf_ops.python.tools.timing import Step

_PLAIN = "matmul, tf.nn"


def with_gradient(loss: Callable[..., tf.Tensor], *inputs: tf.Tensor, xla: bool = False) -> Step:
    @tf.function(jit_compile=xla)
    def step(*tensors: tf.Tensor) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            value = tf.reduce_mean(loss(*tensors))
        return value, tape.gradient(value, tensors)

    return lambda: step(*inputs)


def labels_for(rows: int, classes: int) -> tf.Tensor:
    return tf.random.stateless_uniform([rows], [0, 0], maxval=classes, dtype=tf.int64)


def sparse(rows: int, classes: int) -> dict[str, Step]:
    rows, classes = size((rows, classes), (4, 10))
    logits, labels = 50 * workloads.normal((rows, classes)), labels_for(rows, classes)
    stock = partial(tf.nn.sparse_softmax_cross_entropy_with_logits, labels)
    return {
        OURS: with_gradient(partial(nn.sparse_softmax_cross_entropy_with_logits, labels), logits),
        "tf.nn": with_gradient(stock, logits),
        "tf.nn XLA": with_gradient(stock, logits, xla=True),
    }


def keras_losses() -> dict[str, Step]:
    shape = size((2048, 32_000), (4, 10))
    logits, labels = 50 * workloads.normal(shape), labels_for(*shape)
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
    } | torch_peers.plain_and_compiled("cross_entropy", logits, labels)


def more_rows() -> dict[str, Step]:
    return {OURS: sparse(4000, 32_000)[OURS], TENTH: sparse(400, 32_000)[OURS]}


def head(tokens: int, width: int, ignored: float = 0) -> dict[str, Step]:
    """Against a tied table of GPT-2's vocabulary."""
    tokens = size(tokens, 8)
    inputs = workloads.normal((tokens, width)), workloads.normal((models.GPT2_VOCABULARY, width))
    keep = tf.random.stateless_uniform([tokens], [0, 1]) >= ignored
    labels = tf.where(keep, labels_for(tokens, models.GPT2_VOCABULARY), -100)

    def ours(features: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
        return nn.linear_cross_entropy(
            features, table, labels, transpose_kernel=True, ignore_index=-100, reduction="mean"
        )

    def stock(features: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
        logits = tf.matmul(features, table, transpose_b=True)
        each = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(labels, 0), logits)
        weights = tf.cast(keep, tf.float32)
        return tf.reduce_sum(each * weights) / tf.reduce_sum(weights)

    return {OURS: with_gradient(ours, *inputs), _PLAIN: with_gradient(stock, *inputs)}


def per_example_gradients() -> dict[str, Step]:
    logits, labels = 50 * workloads.normal((256, 16, 1000)), labels_for(256 * 16, 1000)

    def contestant(module: ModuleType) -> Step:
        def gradient(example: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            with tf.GradientTape() as tape:
                tape.watch(example[1])
                loss = module.sparse_softmax_cross_entropy_with_logits(*example)
            return tape.gradient(loss, example[1])

        step = tf.function(lambda *inputs: tf.vectorized_map(gradient, inputs))
        return partial(step, tf.reshape(labels, [256, 16]), logits)

    return {OURS: contestant(nn), "tf.nn": contestant(tf.nn)}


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
    yield Row("cross-entropy, per-example gradients", per_example_gradients, {"tf.nn": 0.9})
    yield Row("head, width 768", partial(head, 1024, 768), {_PLAIN: 1.05})
    yield Row("head, width 256", partial(head, 1024, 256), {_PLAIN: 1.3})
    yield Row("head, 75% of labels ignored", partial(head, 1024, 768, 0.75), {_PLAIN: 3})
    yield Row("head, 8,192 tokens", partial(head, 8192, 768), {}, memory_share=0.25)
