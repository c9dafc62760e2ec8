"""Sums over many equal values, where the rounding errors of float32 all point one way."""

import numpy as np
import pytest
import tensorflow as tf
from support.reference import ONE_STEP, assert_close

import tf_ops
from tf_ops import nn, optimizers

SHAPES = [(2048, 1024), (300_007, 3), (2, 1_000_003)]
VALUE = np.float32(0.37)
TOLERANCE = ONE_STEP[tf.float32]


def change(backend, optimizer, shape):
    """What one step does to zeros."""
    var = tf.Variable(tf.zeros(shape))
    optimizer.build([var])
    backend.compile(lambda grad: optimizer.apply([grad], [var]))(tf.fill(shape, VALUE))
    return var


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_mean_in_a_rule(backend, shape):
    rule = tf_ops.rule(lambda var, grad: var + tf.reduce_mean(grad))
    assert_close(change(backend, rule.keras(), shape), np.full(shape, VALUE), TOLERANCE)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_clipped_norm(backend, shape):
    step = change(backend, optimizers.SGD(1.0, global_clipnorm=1.0), shape)
    assert_close(step, np.full(shape, -(np.prod(shape) ** -0.5)), TOLERANCE)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_adafactors_rows_and_columns(backend, shape):
    optimizer = optimizers.Adafactor()
    change(backend, optimizer, shape)
    for means in (*optimizer._r, *optimizer._c):
        assert_close(means, np.full(means.shape, VALUE**2), TOLERANCE)


@pytest.mark.parametrize("classes", [2**20, 1_000_003])
def test_softmax(backend, classes):
    logits = np.full((2, classes), -VALUE)
    logits[:, 0] = 0
    loss = backend.compile(nn.sparse_softmax_cross_entropy_with_logits)(
        tf.constant([0, 0]), tf.constant(logits)
    )
    assert_close(loss, np.log(np.exp(np.float64(logits)).sum(1)), TOLERANCE)


@pytest.mark.parametrize("form", ["dense", "ragged"])
def test_bag_of_a_million_ids_and_its_gradient(backend, form):
    table = tf.Variable(tf.fill([2, 9], VALUE))

    def run(ids):
        bags = ids[None] if form == "dense" else tf.RaggedTensor.from_row_splits(ids, [0, 10**6])
        with tf.GradientTape() as tape:
            pooled = nn.embedding_bag(table, bags)
        return pooled, tape.gradient(pooled, table).values

    pooled, grad = backend.compile(run)(tf.ones([10**6], tf.int32))
    assert_close(pooled, np.full([1, 9], VALUE), TOLERANCE)
    assert_close(grad, np.ones([1, 9]), TOLERANCE)


@pytest.mark.parametrize("rows", [2, 400_000])
@pytest.mark.parametrize("lazy", [False, True])
def test_repeats_of_one_row(backend, lazy, rows):
    table, optimizer = tf.Variable(tf.zeros([rows, 3])), optimizers.SGD(1.0, 0.5, lazy=lazy)
    grad = tf.IndexedSlices(tf.fill([300_007, 3], VALUE), tf.ones([300_007], tf.int32))
    backend.compile(lambda grad: optimizer.apply([grad], [table]))(grad)
    assert_close(table[1], np.full(3, -300_007 * np.float64(VALUE)), TOLERANCE)
