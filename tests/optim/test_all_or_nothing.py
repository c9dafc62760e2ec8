"""On the CPU a step that fails has changed nothing: no weight, no slot and no counter."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import cases
from support.cases import Case, every
from support.keras_training import assert_same
from support.reference import wide
from support.training import Training, gradients, to_tensor

from tf_ops import legacy, optimizers, train

v1 = tf.compat.v1
Invalid = tf.errors.InvalidArgumentError
MODES = pytest.mark.parametrize("traced", [False, True], ids=["eager", "function"])
WITH_OPTIONS = [
    Case("keras", name).changed(options)
    for name in ("Nadam", "Adafactor")
    for options in (cases.EMA, {"gradient_accumulation_steps": 2}, {"clipnorm": 1.0})
]


def slices(*ids, width=()):
    return tf.IndexedSlices(tf.ones([len(ids), *width]), tf.constant(ids))


def spoiled():
    """The last matrix gets each kind of bad gradient, and the words that must name it."""
    yield slices(0, 4, width=[4]), r"\[1\] = 4 is outside .*square"
    yield slices(-1, width=[4]), r"\[0\] = -1 is outside"
    yield tf.ones([4, 3]), r"has shape \[4,3\]"


@pytest.mark.sampled(case=cases.each_class_and_change)
@MODES
@every([*cases.classes(), *WITH_OPTIONS])
def test_bad_gradient_changes_nothing(case, traced):
    run = Training(case).train(gradients(steps=1))
    before = [wide(variable) for variable in run.state]
    grads = [to_tensor(grad, "float32") for grad in gradients()[0]]
    for bad, message in spoiled():
        step = lambda bad: run.apply([*grads[:2], bad, *grads[3:]])  # noqa: E731
        if traced:  # With no static shape, so that the fault shows only when it runs.
            sparse = isinstance(bad, tf.IndexedSlices)
            spec = tf.type_spec_from_value(bad) if sparse else tf.TensorSpec([None, None])
            step = tf.function(step, input_signature=[spec], autograph=False)
        with pytest.raises(Invalid, match=message):
            step(bad)
        assert_same(run.state, before, 0)


@MODES
@pytest.mark.parametrize("make", [optimizers.SGD, legacy.SGD, train.GradientDescentOptimizer])
def test_more_variables_than_one_op_takes(make, traced):
    variables, optimizer = [tf.Variable([1.0]) for _ in range(600)], make(0.1)
    grads = [tf.ones([1])] * 599

    def step(last, last_variable=variables[-1]):
        optimizer.apply_gradients(
            zip([*grads, last], [*variables[:-1], last_variable], strict=True)
        )

    with pytest.raises(Invalid, match="No variable was changed"):
        (tf.function(step, autograph=False) if traced else step)(slices(1))
    with pytest.raises(Invalid, match="are the same variable"):
        step(grads[0], variables[0])
    assert {float(var[0]) for var in variables} == {1}


@pytest.mark.sampled(case=cases.each_class)
@every(cases.classes())
def test_counters_stay_when_the_backward_pass_fails(case):
    run = Training(case).train(gradients(steps=1))
    before = [wide(variable) for variable in run.state]
    grads = [to_tensor(grad, "float32") for grad in gradients()[0]]

    @tf.function(autograph=False)
    def step(index):
        slow = tf.linalg.inv(tf.random.normal([200, 200]))[0, :1]  # So that all else runs first.
        run.apply([*grads[:-1], tf.gather(slow, index)])

    with pytest.raises(Invalid, match="is not in"):
        step(tf.constant(5))
    assert_same(run.state, before, 0)


@pytest.mark.parametrize("use_resource", [False, True])
def test_session(use_resource):
    with tf.Graph().as_default(), v1.Session() as session:
        variables = [v1.Variable([1.0], use_resource=use_resource) for _ in range(8)]
        variables[0] = v1.Variable([1.0], dtype=tf.float64, use_resource=use_resource)
        grads = [*(tf.ones_like(var) for var in variables[:-1]), slices(1)]
        step = v1.train.get_or_create_global_step()
        update = train.RAdamOptimizer().apply_gradients(zip(grads, variables, strict=True), step)
        session.run(v1.global_variables_initializer())
        before = session.run(v1.global_variables())
        with pytest.raises(Invalid, match="No variable was changed"):
            session.run(update)
        np.testing.assert_equal(session.run(v1.global_variables()), before)


def test_scales_of_float8_training_stay_too():
    scale, table = keras.Variable([1.0]), keras.Variable([1.0])
    scale.overwrite_with_gradient = True
    optimizer = optimizers.SGD(0.5)
    with pytest.raises(Invalid, match="is outside"):
        optimizer.apply([tf.constant([3.0]), slices(1)], [scale, table])
    assert scale.numpy() == 1
    optimizer.apply([tf.constant([3.0]), slices(0)], [scale, table])
    assert (scale.numpy(), table.numpy()) == (3, 0.5)
