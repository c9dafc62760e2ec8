import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_ops

v1 = tf.compat.v1
TYPES = ["float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64"]
TYPES += ["uint8", "uint16", "uint32", "uint64"]


@pytest.mark.parametrize("scalar", [False, True], ids=["rows", "scalar"])
@pytest.mark.parametrize("dtype", TYPES)
def test_equals_numpy(dtype, scalar, random):
    """To the bit: both add each row's updates in their given order."""
    dtype = tf.as_dtype(dtype).as_numpy_dtype
    for shape, index_shape in [
        ((5,), ()), ((5,), (9,)), ((5, 3), (0,)), ((5, 0), (2,)), ((7, 2, 9), (2, 3, 4)),
        ((4, 2500), (6,)), ((3000, 33), (9000,)), ((3000,), (30_000,)),
    ]:  # fmt: skip
        expected = random.uniform(0, 100, shape).astype(dtype)
        indices = np.asarray(random.zipf(1.5, index_shape) % shape[0])
        updates = np.asarray(
            random.uniform(1, 9, () if scalar else index_shape + shape[1:])
        ).astype(dtype)
        var = tf.Variable(expected.copy())
        with np.errstate(over="ignore"):
            np.add.at(expected, indices, updates)
        assert tf_ops.scatter_add(var, indices, updates).numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", [name for name in TYPES if name != "int32"])
@pytest.mark.parametrize("updates", [2, np.arange(12).reshape(2, 2, 3)], ids=["scalar", "rows"])
def test_on_each_backend(backend, dtype, updates):
    indices, expected = np.array([[3, 0], [3, 1]]), np.ones([4, 3], dtype)
    var, updates = tf.Variable(expected.copy()), np.asarray(updates, dtype)
    np.add.at(expected, indices, updates)
    result = backend.compile(lambda: tf_ops.scatter_add(var, indices, updates) + 0)()
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("use_resource", [False, True])
def test_chains_after_assign_in_a_session(use_resource):
    with tf.Graph().as_default(), v1.Session() as session:
        var = v1.Variable([0.0, 0.0], use_resource=use_resource)
        first = tf_ops.scatter_add(v1.assign(var, [10.0, 20.0]), [0], [1.0])
        second = tf_ops.state_ops.scatter_add(first, [1, 1], 2.0)
        with tf.control_dependencies([second]):
            after = var.read_value() + 0
        for fetch, expected in ((second * 2, [22, 48]), (after, [11, 24]), (second, [11, 24])):
            session.run(var.initializer)
            np.testing.assert_array_equal(session.run(fetch), expected)


def test_keras_variable():
    var = keras.Variable([1.0, 2.0])
    np.testing.assert_array_equal(
        tf_ops.scatter_add(tf_ops.scatter_add(var, 1, 5), [0], [1]), [2, 7]
    )
    np.testing.assert_array_equal(var.numpy(), [2, 7])


def test_every_copy_of_a_mirrored_variable(mirrored):
    with mirrored.scope():
        var = tf.Variable([1.0, 2.0])
    tf_ops.scatter_add(var, [1], [5.0])
    np.testing.assert_array_equal(var.values, [[1, 7], [1, 7]])
    with pytest.raises(ValueError, match="only its own copy"):
        mirrored.run(lambda: tf_ops.scatter_add(var, [1], [5.0]))


def test_bad_input_changes_nothing():
    var = tf.Variable(tf.zeros([3, 2]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[1, 0\] = 3 is outside"):
        tf_ops.scatter_add(var, [[0, 1], [3, 0]], 1.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"updates has shape \[2\], but must"):
        tf_ops.scatter_add(var, [0, 1], [1.0, 1.0])
    with pytest.raises(TypeError, match="must be a variable"):
        tf_ops.scatter_add(tf.zeros([3]), [0], [1.0])
    assert not np.any(var)
