"""State that no step has filled, and steps in which a variable has no gradient."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.keras_training import assert_same, make_data, make_model
from support.reference import MANY_STEPS, wide

from tf_ops import optimizers

pytestmark = pytest.mark.filterwarnings("ignore:Gradients do not exist")
ONE = tf.ones([])


class Floor(keras.constraints.Constraint):
    def __call__(self, value):
        return tf.maximum(value, 0.875)


@pytest.mark.parametrize(
    "wrapper", [optimizers.LossScaleOptimizer, keras.optimizers.LossScaleOptimizer]
)
def test_average_that_no_step_has_filled_is_not_applied(wrapper):
    var, optimizer = keras.Variable(3.0), wrapper(optimizers.SGD(0.1, use_ema=True))
    optimizer.finalize_variable_values([var])
    optimizer.build([var])
    var.assign(1.0)  # As when weights are loaded after the build.
    optimizer.apply([ONE * np.inf], [var])
    optimizer.finalize_variable_values([var])
    assert var.numpy() == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: optimizers.Adam(use_ema=True),
        optimizers.ScheduleFreeAdamW,
        optimizers.Prodigy,
        lambda: optimizers.Lookahead(optimizers.SGD(), 2),
    ],
    ids=["ema", "schedule-free", "prodigy", "lookahead"],
)
def test_state_that_starts_at_the_weights_is_built_inside_an_xla_function(make):
    def state(compile):
        # A function would hold up to 128 elements as a constant, which is the easy case.
        var, optimizer = keras.Variable(np.linspace(1, 2, 200), dtype="float32"), make()
        apply = compile(lambda: optimizer.apply([tf.ones(var.shape)], [var]))
        for _ in range(3):
            apply()
        return [var, *optimizer.variables]

    expected = state(lambda function: function)
    assert_same(state(tf.function(jit_compile=True)), expected, MANY_STEPS[tf.float32])


def test_swapping_in_the_averages_before_any_step_changes_nothing():
    model = make_model(optimizers.Adam(use_ema=True))
    model.optimizer.build(model.trainable_variables)
    swap = keras.callbacks.SwapEMAWeights()
    plain, swapped = (model.evaluate(*make_data(), verbose=0, callbacks=c) for c in ([], [swap]))
    assert swapped == plain


@pytest.mark.parametrize("compile", [lambda f: f, tf.function], ids=["eager", "function"])
def test_accumulated_gradient_counts_though_the_last_call_has_none(backend, compile):
    variables = [keras.Variable(1.0) for _ in range(3)]
    variables[0].constraint = Floor()
    optimizer = optimizers.SGD(0.1, gradient_accumulation_steps=2)
    optimizer.build(variables)
    apply = compile(backend.compile(lambda grads: optimizer.apply(grads)))
    for _ in range(3):
        apply([ONE, ONE, None])
        apply([None, None, ONE])
    assert_same(variables, [0.875, 0.85, 0.85], MANY_STEPS[tf.float32])


def test_accumulation_on_replicas_leaves_alone_what_had_no_gradient_at_all(strategy):
    with strategy.scope():
        variables = [keras.Variable(1.0) for _ in range(3)]
        optimizer = optimizers.SGD(0.5, weight_decay=0.5, gradient_accumulation_steps=2)
        optimizer.build(variables)
    step = tf.function(
        lambda i: strategy.run(lambda: optimizer.apply([tf.ones([])], [variables[i]]))
    )
    step(0), step(1)
    assert [variable.numpy() for variable in variables] == [0.25, 0.25, 1]


def test_schedule_free_restored_before_its_build(tmp_path):
    first, second = ((keras.Variable(1.0), optimizers.ScheduleFreeAdamW(0.1)) for _ in range(2))
    for _ in range(2):
        first[1].apply([ONE], [first[0]])
    path = tf.train.Checkpoint(w=first[0], o=first[1]).write(str(tmp_path / "c"))
    tf.train.Checkpoint(w=second[0], o=second[1]).read(path)
    second[1].apply([ONE], [second[0]])
    second[1].eval()
    assert second[0].numpy() == pytest.approx(0.8, abs=1e-5)


def test_schedule_free_starts_at_the_weights_of_its_first_step(backend):
    variables, optimizer = (
        [keras.Variable(9.0), keras.Variable(9.0)],
        optimizers.ScheduleFreeAdamW(0.1),
    )
    optimizer.build(variables)
    for variable in variables:
        variable.assign(1.0)
    apply = backend.compile(lambda grads: optimizer.apply(grads))
    apply([ONE, None])
    apply([None, 0 * ONE])
    assert_same(variables, [0.9, 1], MANY_STEPS[tf.float32])


@pytest.mark.parametrize(
    "make", [optimizers.ScheduleFreeAdamW, lambda lr: optimizers.SGD(lr, use_ema=True)]
)
def test_model_that_is_first_built_inside_fit(backend, make, random):
    def trained(inputs):
        kernel = keras.initializers.Constant(0.5)
        model = keras.Sequential([*inputs, keras.layers.Dense(2, kernel_initializer=kernel)])
        model.compile(make(0.1), "mse", jit_compile=backend.xla)
        model.fit(x, x[:, :2], batch_size=4, shuffle=False, verbose=0)
        return [wide(weight) for weight in model.weights]

    x = random.normal(size=(16, 3))
    assert_same(trained([]), trained([keras.Input([3])]), MANY_STEPS[tf.float32])
