"""Mixed precision, the optimizers that wrap others, and `fuse`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.keras_training import (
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
from support.reference import MANY_STEPS, ONE_STEP, wide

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


@pytest.mark.sampled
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


def test_our_wrapper_takes_a_stock_optimizer_and_its_advice_works():
    ours = Run(optimizers.LossScaleOptimizer(stock.Adam(), 8.0))
    ours.dense = True
    with pytest.warns(UserWarning, match=r"Adam is not ours \(see tf_ops\.optimizers\.fuse\)"):
        ours.train(range(4), spoil)
    twin = Run(stock.LossScaleOptimizer(stock.Adam(), 8.0)).train(range(4), spoil)
    assert_same(ours.state, twin.state, 0)
    assert type(fuse(ours.optimizer).inner_optimizer) is optimizers.Adam


def test_our_wrapper_from_stocks_config_fuses_what_is_inside():
    config = stock.LossScaleOptimizer(stock.SGD(momentum=0.5), 8.0).get_config()
    optimizer = optimizers.LossScaleOptimizer.from_config(config)
    assert (type(optimizer.inner_optimizer), optimizer.initial_scale) == (optimizers.SGD, 8)
    assert "inner_optimizer" in config


@pytest.mark.sampled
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


@pytest.mark.filterwarnings("error:.*is dense")
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"], indirect=True)
def test_table_under_a_mixed_policy_and_keras_loss_scaling_keeps_a_sparse_gradient(policy):
    model = make_model(optimizers.AdamW(0.1, lazy="strict"), rows=60)
    before = model.weights[0].numpy()
    after = fit(model).weights[0].numpy()
    moved = (after != before).any(1)
    assert (moved[:50].any(), moved[50:].any()) == (True, False)


def multi(module, **options):
    tables = {".*embeddings": module.Adagrad(0.1, **options)}
    return stock.MultiOptimizer(stock.OptimizerMap(module.Adam(0.01, **options), tables))


@needs_multi
def test_inside_multi_optimizer():
    ours, twin = (fit(make_model(multi(module))) for module in (optimizers, stock))
    assert_same(state_of(ours), state_of(twin), MANY_STEPS[tf.float32])


@needs_multi
@pytest.mark.filterwarnings("ignore:Adagrad is not ours")
@pytest.mark.parametrize(
    "inner", [lambda: multi(optimizers), lambda: fuse(multi(stock)), lambda: multi(stock)]
)
def test_our_wrapper_around_a_multi_optimizer(inner):
    ours = Run(optimizers.LossScaleOptimizer(inner(), 8.0, 3), compile=tf.function(autograph=False))
    ours.dense = type(ours.optimizer.inner_optimizer.optimizers[0]) is stock.Adagrad
    twin = Run(stock.LossScaleOptimizer(multi(stock), 8.0, 3))
    states = (run.train(range(9), spoil).state for run in (ours, twin))
    assert_same(*states, MANY_STEPS[tf.float32])


@needs_multi
@pytest.mark.parametrize("clip", ["clipnorm", "global_clipnorm"])
def test_each_member_of_a_scaled_multi_optimizer_clips_by_its_own_norms(clip):
    ours, twin = (
        Run(module.LossScaleOptimizer(multi(module, **{clip: 0.25}), 8.0, 3)).train(range(3))
        for module in (optimizers, stock)
    )
    assert_same(ours.state, twin.state, MANY_STEPS[tf.float32])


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


@needs_multi
def test_fuse_a_multi_optimizer_that_routes_by_a_function():
    first, second = stock.Adam(0.01), stock.Adagrad(0.1)
    fused = check_fuse_continues(stock.MultiOptimizer(lambda v: first if len(v.shape) else second))
    assert [type(each) for each in fused.optimizers] == [optimizers.Adam, optimizers.Adagrad]


@pytest.mark.parametrize("module", [stock, optimizers])
def test_fuse_takes_our_options(module):
    original, variables = module.AdamW(0.1), make_variables()
    original.exclude_from_weight_decay(variables[1:2])
    unbuilt = fuse(module.LossScaleOptimizer(original), lazy=True)
    before = [wide(variable) for variable in variables]
    unbuilt.apply([gradients(0)[0], *map(tf.zeros_like, variables[1:])], variables)
    assert_same([variables[0][9:], variables[1]], [before[0][9:], before[1]], 0)

    original = Run(module.Adam()).train([0]).optimizer
    compact = fuse(original, state_dtype="bfloat16")
    assert compact.variables[2].dtype == "bfloat16"
    assert_same(compact.variables, original.variables, ONE_STEP[tf.bfloat16])
    with pytest.raises(TypeError, match="has no option `lasy`"):
        fuse(original, lasy=True)
