"""Many threads, many variables, many elements and many steps."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from support.reference import ONE_STEP, assert_close

from tf_ops import nn, optimizers, scatter_add
from tf_ops.python.optim import step
from tf_ops.python.optim.rule import Rule
from tf_ops.python.tools.bench import memory


def test_threads_in_opposite_orders_lose_no_update_and_tear_no_read():
    rounds, rows = 150, tf.range(300)
    variables = [tf.Variable(tf.zeros([300, 400])) for _ in range(4)]
    ones, add = tf.ones([300, 400]), Rule("add")

    def add_to(chosen):
        return lambda: step.apply([step.Update(add, var, ones) for var in chosen])

    def read():
        for value in (variables[1].read_value(), tf.gather(variables[2], rows)):
            assert tf.reduce_min(value) == tf.reduce_max(value)

    work = [add_to(variables), add_to(variables[::-1]), add_to(variables[2:0:-1]), read]
    work += [lambda: scatter_add(variables[0], rows, ones), lambda: variables[3].assign_add(ones)]
    pool = ThreadPoolExecutor(len(work))
    for future in [pool.submit(lambda f: [f() for _ in range(rounds)], each) for each in work]:
        future.result(timeout=120)
    for var in variables:
        np.testing.assert_array_equal(var, np.full([300, 400], 3 * rounds))


@pytest.mark.slow
def test_ten_thousand_variables_in_one_step():
    variables = [tf.Variable([i + 2.0]) for i in range(10_000)]
    optimizer = optimizers.Adam(0.5, global_clipnorm=1e6)
    optimizer.build(variables)
    grads = [tf.ones([1])] * len(variables)
    tf.function(lambda: optimizer.apply(grads, variables), autograph=False)()
    expected = np.arange(10_000)[:, None] + 1.5
    np.testing.assert_allclose([var.numpy() for var in variables], expected, ONE_STEP[tf.float32])


@pytest.mark.slow
def test_table_of_more_than_2_to_the_31_elements():
    """It takes about 13 GB."""
    rows, width = 2**21 + 3, 1024
    table, last = tf.Variable(tf.zeros([rows, width], tf.bfloat16)), tf.constant([rows - 1, 0])
    slices = tf.IndexedSlices(tf.ones([2, width], tf.bfloat16), last)
    scatter_add(table, last, slices.values)
    optimizers.SGD(-2.0).apply([slices], [table])
    optimizers.SGD(-1.0, weight_decay=1.0).apply([slices], [table])  # A sweep, which doubles.
    optimizers.SGD(-8.0, clipnorm=1e9).apply([tf.ones_like(table)], [table])
    found = tf.cast(tf.gather(table, [0, 1, rows - 2, rows - 1]), tf.float32)
    np.testing.assert_array_equal(found, np.repeat([[15], [8], [8], [15]], width, 1))

    loss = nn.sparse_softmax_cross_entropy_with_logits(tf.fill([rows], width - 1), table)
    assert_close(loss[-3:], np.full(3, np.log(width)), ONE_STEP[tf.bfloat16])


@pytest.mark.slow
def test_100_000_steps_do_not_grow_memory():
    table, kernel = tf.Variable(tf.ones([50, 4])), tf.Variable(tf.ones([4, 3]))
    optimizer = optimizers.AdamW(global_clipnorm=1.0, state_dtype="bfloat16")
    optimizer.build([table, kernel])

    @tf.function(autograph=False)
    def train_step():
        with tf.GradientTape() as tape:
            logits = tf.gather(table, [3, 7, 3]) @ kernel
            loss = nn.sparse_softmax_cross_entropy_with_logits([0, 1, 2], logits)
        optimizer.apply(tape.gradient(loss, [table, kernel]), [table, kernel])

    def resident_after(steps):
        for _ in range(steps):
            train_step()
        gc.collect()
        return memory.resident_bytes()

    before = resident_after(5000)
    # The smallest block that could leak at each step has 32 bytes, which would add 3.2 MB.
    assert resident_after(100_000) - before < 1e6


@pytest.mark.parametrize("shape", [(4_000_000, 1), (1, 4_000_000), (4_000_000, 1, 1)], ids=str)
def test_adafactor_makes_no_temporary_of_a_thin_matrixs_size(shape):
    var, optimizer, grad = tf.Variable(tf.ones(shape)), optimizers.Adafactor(), tf.ones(shape)
    for _ in range(3):  # The first two steps copy shared buffers, and move to huge pages.
        optimizer.apply([grad], [var])
    assert memory.extra_peak_bytes(lambda: optimizer.apply([grad], [var])) < 4_000_000  # A quarter.
