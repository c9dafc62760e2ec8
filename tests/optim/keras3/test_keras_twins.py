"""Each Keras optimizer that has a stock twin, against that twin given the summed gradient."""

import functools
import inspect

import keras
import pytest
import tensorflow as tf
from support import cases
from support.keras_training import (
    CLASSES,
    TWINS,
    Run,
    assert_same,
    fit,
    make_data,
    make_model,
    state_of,
)
from support.reference import MANY_STEPS, ONE_STEP

OPTIONS = {
    "decay": {"weight_decay": 0.3},
    "clipnorm": {"clipnorm": 2.5},
    "clipvalue": {"clipvalue": 0.7},
    "global_clipnorm": {"global_clipnorm": 3.0},
    "ema": {"use_ema": True, "ema_momentum": 0.8, "ema_overwrite_frequency": 3},
    "accumulation": {"gradient_accumulation_steps": 3},
    "loss_scale": {"loss_scale_factor": 8.0},
    "schedule": {"learning_rate": keras.optimizers.schedules.ExponentialDecay(0.02, 2, 0.7)},
}
OPTIONS["all"] = {
    key: value
    for name, options in OPTIONS.items()
    for key, value in options.items()
    if not name.startswith("clip")
}


def both(name, **arguments):
    arguments = {"learning_rate": 0.02} | arguments
    return CLASSES[name](**arguments), getattr(keras.optimizers, name)(**arguments)


def compare(ours, stock, steps):
    dtype = tf.as_dtype(stock.dtype)
    assert_same(ours.train([0]).state, stock.train([0]).state, ONE_STEP[dtype])
    ours.train(range(1, steps)), stock.train(range(1, steps))
    assert_same(ours.state, stock.state, MANY_STEPS[dtype])


@pytest.mark.parametrize("name", TWINS)
def test_signature_config_and_state_are_stocks(name):
    def parameters(cls):
        return [(p.name, p.default) for p in inspect.signature(cls).parameters.values()]

    assert parameters(CLASSES[name]) == parameters(getattr(keras.optimizers, name))
    keras.backend.clear_session(free_memory=False)
    ours = Run(CLASSES[name]()).optimizer
    keras.backend.clear_session(free_memory=False)
    stock = Run(getattr(keras.optimizers, name)()).optimizer
    assert ours.get_config() == stock.get_config()
    assert [(v.path, v.shape, v.dtype) for v in ours.variables] == [
        (v.path, v.shape, v.dtype) for v in stock.variables
    ]


@pytest.mark.sampled(5, case=cases.each_class)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@cases.every(case for case in cases.main("keras", twins=True) if case.name in TWINS)
def test_steps_equal_stock(case, dtype):
    name = case.name
    ours, stock = both(name, **{k: v for k, v in case.arguments.items() if k != "exclude_layers"})
    # Stock Muon raises for a float64 matrix, so its float32 run is the reference for both.
    compare(Run(ours, dtype), Run(stock, "float32" if name == "Muon" else dtype), 20)


@pytest.mark.sampled
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("name", TWINS)
def test_each_option_equals_stock(name, options):
    ours, stock = both(name, **options)
    compare(Run(ours), Run(stock), 10)


@pytest.mark.sampled(3)
@pytest.mark.filterwarnings("ignore:Gradients do not exist")
@pytest.mark.parametrize("name", TWINS)
def test_missing_gradients_under_all_options(name):
    def drop_one(step, grads):
        return [None if i == step % 4 else grad for i, grad in enumerate(grads)]

    def keep_sums(step, grads):  # Without a gradient in a window's last call, stock drops the sum.
        zeros = [tf.zeros_like(grad) if i == step % 4 else grad for i, grad in enumerate(grads)]
        return zeros if step % 3 == 2 else drop_one(step, grads)

    ours, stock = (Run(optimizer) for optimizer in both(name, **OPTIONS["all"]))
    assert_same(ours.train([0]).state, stock.train([0]).state, ONE_STEP[tf.float32])
    ours.train(range(1, 10), drop_one), stock.train(range(1, 10), keep_sums)
    assert_same(ours.state, stock.state, MANY_STEPS[tf.float32])


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", TWINS)
def test_compiled_step_under_all_options(backend, name):
    ours, stock = both(name, **OPTIONS["all"])
    compare(
        Run(ours, compile=tf.function(autograph=False, jit_compile=backend.xla)), Run(stock), 10
    )


def fitted_state(optimizer, **settings):
    model = make_model(optimizer, **settings)
    fit(model).train_on_batch(*make_data(batches=1))
    return state_of(model)


@functools.cache
def stocks_fitted_state(name, xla):
    """XLA rounds the model's gradients otherwise, which alone moves RMSprop's table by 1e-4."""
    stock = getattr(keras.optimizers, name)(0.005)
    return fitted_state(stock, jit_compile=xla, run_eagerly=not xla)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", TWINS)
def test_fit_and_train_on_batch_equal_stock(backend, name):
    ours = fitted_state(CLASSES[name](0.005), jit_compile=backend.xla)
    assert_same(ours, stocks_fitted_state(name, backend.xla), MANY_STEPS[tf.float32])
