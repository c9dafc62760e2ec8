"""Lookups in forward mode and under `vectorized_map`, against the plain formula."""

import numpy as np
import pytest
import tensorflow as tf
from support.reference import ONE_STEP, assert_close

from tf_ops import nn

CLOSE = ONE_STEP[tf.float64]
IDS = tf.constant([[[0, 1], [1, 3]], [[2, 2], [2, 0]]])


def formula(table, ids, weights):
    rows = tf.tensordot(tf.one_hot(ids, 4, dtype=tf.float64), table, 1)
    weights = (tf.ones_like(rows[..., 0]) if weights is None else weights)[..., None]
    return tf.reduce_sum(weights * rows, -2) / tf.reduce_sum(weights, -2)


def ragged(table, ids, weights):
    def as_ragged(x):
        return None if x is None else tf.RaggedTensor.from_row_splits(tf.reshape(x, [4]), [0, 2, 4])

    return nn.embedding_bag(table, as_ragged(ids), as_ragged(weights))


every_form = pytest.mark.parametrize("pool", [nn.embedding_bag, ragged])


@pytest.fixture
def inputs(random):
    return tf.Variable(random.normal(size=(4, 3))), tf.constant(random.uniform(1, 2, IDS.shape))


@pytest.mark.parametrize("varied", ["table", "weights", "both"])
@every_form
def test_forward_mode_also_over_the_gradient(pool, varied, inputs, random):
    table, weights = inputs[0], inputs[1][0]
    primals = {"table": [table], "weights": [weights], "both": [table, weights]}[varied]
    tangents = [tf.constant(random.normal(size=each.shape)) for each in primals]
    results = []
    for function in (pool, formula):
        with tf.autodiff.ForwardAccumulator(primals, tangents) as accumulator:
            with tf.GradientTape() as tape:
                pooled = function(table, IDS[0], None if varied == "table" else weights)
                loss = tf.reduce_sum(tf.sin(pooled))
            grad = tf.convert_to_tensor(tape.gradient(loss, table))
        results.append(map(tf.convert_to_tensor, accumulator.jvp([pooled, grad])))
    for ours, expected in zip(*results, strict=True):
        assert_close(ours, expected, CLOSE)


@pytest.mark.parametrize("weighted", [False, True])
@every_form
def test_per_example_gradients(pool, weighted, inputs):
    table, weights = inputs

    def with_gradients(function, ids, weights):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            loss = tf.reduce_sum(tf.sin(function(table, ids, weights if weighted else None)))
        return [loss, *tape.gradient(loss, [table, weights] if weighted else [table])]

    ours = tf.vectorized_map(lambda each: with_gradients(pool, *each), (IDS, weights))
    each = [with_gradients(formula, *pair) for pair in zip(IDS, weights, strict=True)]
    for actual, expected in zip(ours, zip(*each, strict=True), strict=True):
        assert_close(actual, np.stack(expected), CLOSE)


def test_jacobian(inputs):
    with tf.GradientTape(persistent=True) as tape:
        results = [function(inputs[0], IDS, None) for function in (nn.embedding_bag, formula)]
    assert_close(*(tape.jacobian(each, inputs[0]) for each in results), CLOSE)
