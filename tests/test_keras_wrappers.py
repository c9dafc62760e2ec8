"""Mixed precision, the optimizers that wrap others, and `fuse`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras_training import (
    CLASSES,
    TWINS,
    Run,
    assert_same,
    fit,
    gradients,
    make_model,
    make_variables,
    state_of,
)
from reference import MANY_STEPS, wide

from tf_ops import optimizers
from tf_ops.optimizers import fuse

stock = keras.optimizers
WRAPPERS = [stock.LossScaleOptimizer, optimizers.LossScaleOptimizer]
needs_multi = pytest.mark.skipif(not hasattr(stock, "MultiOptimizer"), reason="this Keras has none")


def spoil(step, grads):
    if step in (2, 3, 7):
        grads[2] = grads[2] * [1, np.inf if step < 7 else np.nan, 1, 1, 1]
    return grads


@pytest.fixture
def policy(request):
    keras.config.set_dtype_policy(request.param)
    yield request.param
    keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"global_clipnorm": 0.5, "use_ema": True},
        {"clipnorm": 0.3, "gradient_accumulation_steps": 2},
    ],
)
@pytest.mark.parametrize("wrapper", WRAPPERS, ids=["stock", "ours"])
def test_loss_scaling_equals_stock(backend, wrapper, options):
    ours = Run(
        wrapper(optimizers.Nadam(0.02, **options), 8.0, 3),
        compile=tf.function(jit_compile=backend.xla, autograph=False),
    )
    twin = Run(stock.LossScaleOptimizer(stock.Nadam(0.02, **options), 8.0, 3))
    assert_same(
        ours.train(range(12), spoil).state,
        twin.train(range(12), spoil).state,
        MANY_STEPS[tf.float32],
    )


@pytest.mark.filterwarnings("ignore:.*is dense")
@pytest.mark.parametrize("wrapper", WRAPPERS, ids=["stock", "ours"])
@pytest.mark.parametrize("name", CLASSES)
def test_non_finite_step_changes_nothing_but_the_scale(wrapper, name):
    run = Run(wrapper(CLASSES[name](weight_decay=0.1), 8.0)).train([0])
    state = [*run.variables, *run.optimizer.inner_optimizer.variables]
    before = [wide(variable) for variable in state]
    run.train([2], spoil)
    assert_same(state, before, 0)
    assert run.optimizer.dynamic_scale.numpy() == 4


def test_our_wrapper_refuses_a_stock_optimizer():
    with pytest.raises(TypeError, match=r"tf_ops\.optimizers\.fuse"):
        optimizers.LossScaleOptimizer(stock.Adam())


@pytest.mark.parametrize(
    "policy", ["mixed_float16", "mixed_bfloat16", "float16", "bfloat16"], indirect=True
)
@pytest.mark.parametrize(
    "wrap", [lambda o: o, lambda o: optimizers.LossScaleOptimizer(o, 128.0)], ids=["bare", "scaled"]
)
def test_fit_learns_under_each_policy(policy, wrap):
    model = make_model(wrap(optimizers.Adam(0.02)))
    assert isinstance(model.optimizer, stock.LossScaleOptimizer) or policy != "mixed_float16"
    losses = fit(model, epochs=15).history.history["loss"]
    assert losses[-1] < losses[0] / 4


def multi(module):
    return stock.MultiOptimizer(
        stock.OptimizerMap(module.Adam(0.01), {".*embeddings": module.Adagrad(0.1)})
    )


@needs_multi
def test_inside_multi_optimizer():
    ours, twin = (fit(make_model(multi(module))) for module in (optimizers, stock))
    assert_same(state_of(ours), state_of(twin), MANY_STEPS[tf.float32])


def check_fuse_continues(original):
    run = Run(original).train(range(3))
    fused = fuse(original)
    assert_same(fused.variables, original.variables, 0)
    start = [wide(variable) for variable in run.variables]
    expected = [wide(variable) for variable in run.train(range(3, 6)).state]
    for variable, value in zip(run.variables, start, strict=True):
        variable.assign(value)
    for step in range(3, 6):
        fused.apply(gradients(step), run.variables)
    assert_same([*run.variables, *fused.variables], expected, MANY_STEPS[tf.float32])
    return fused


@pytest.mark.parametrize("name", TWINS)
def test_fuse_takes_settings_exclusions_and_state(name):
    original = getattr(stock, name)(lambda: 0.02, weight_decay=0.3, use_ema=True)
    original.exclude_from_weight_decay(var_names=["bias"])
    assert type(check_fuse_continues(original)) is CLASSES[name]


def test_fuse_a_loss_scale_optimizer():
    fused = check_fuse_continues(stock.LossScaleOptimizer(stock.Nadam(0.1), 4.0, 2))
    assert type(fused) is optimizers.LossScaleOptimizer


@needs_multi
def test_fuse_a_multi_optimizer():
    fused = check_fuse_continues(multi(stock))
    assert {type(each) for each in fused.optimizers} == {optimizers.Adam, optimizers.Adagrad}


def test_fuse_a_name_a_config_or_an_unbuilt_optimizer():
    assert type(fuse("rmsprop")) is optimizers.RMSprop
    assert fuse(stock.serialize(stock.SGD(momentum=0.5))).momentum == 0.5
    ours = optimizers.Lion()
    assert fuse(ours) is ours
    original, variables = stock.SGD(1.0, weight_decay=0.5), make_variables()[:2]
    original.exclude_from_weight_decay(variables[:1])
    before = [wide(variable) for variable in variables]
    fuse(original).apply([tf.zeros_like(variable) for variable in variables], variables)
    assert_same(variables, [before[0], before[1] / 2], 0)


def test_fuse_refuses_a_subclass():
    with pytest.raises(TypeError, match="Mine has no twin"):
        fuse(type("Mine", (stock.Adam,), {})())
