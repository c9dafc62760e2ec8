"""How the ops treat a variable's buffer."""

import numpy as np
import pytest
import tensorflow as tf
from support.processes import address

from tf_ops.python.optim import step
from tf_ops.python.optim.rule import Rule


def add(var, grad):
    step.apply([step.Update(Rule("add", absent_rows="skip"), var, grad)])


def one_row():
    return tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1]))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("copy_on_read", [False, True])
def test_tensor_read_before_an_update_keeps_its_value(sparse, copy_on_read):
    var = tf.Variable(tf.zeros([3, 2]))
    if copy_on_read:
        tf.gather(var, [0])
    before = var.value()
    add(var, one_row() if sparse else tf.ones([3, 2]))
    assert not np.any(before)
    assert np.all(var[1] == 1)


def test_variables_made_from_one_tensor_part_ways():
    shared = tf.zeros([3, 2])
    first, second = tf.Variable(shared), tf.Variable(shared)
    add(first, tf.ones([3, 2]))
    assert np.all(first.numpy() == 1)
    assert not np.any(second.numpy())
    assert not np.any(shared)


def test_variable_may_be_its_own_gradient():
    var = tf.Variable(tf.range(100_000.0))
    add(var, var.value())
    np.testing.assert_array_equal(var, 2 * np.arange(100_000))


def test_update_is_in_place_and_reads_stay_free_of_copies():
    var = tf.Variable(tf.zeros([3, 2]))
    start = address(var)
    add(var, one_row())
    held = var.value()  # Keeps a copy's memory from being reused, were one made.
    assert address(var) == address(held) == start
