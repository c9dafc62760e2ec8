"""The twins of `tf_keras.optimizers`, beyond the parity of their steps."""

import copy
import inspect
import weakref

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support import cases
from support.cases import Case, every
from support.custom_rules import my_adamax
from support.processes import python
from support.reference import MANY_STEPS, ONE_STEP, assert_close, wide
from support.training import Training, gradients

import tf_ops
from tf_ops import keras2
from tf_ops.optimizers import fuse

CLOSE = MANY_STEPS[tf.float32]
TWINS = list(map(Case.usual, cases.classes("keras2", twins=True)))
ALL = list(map(Case.usual, cases.classes("keras2")))


def assert_same(actual, expected, tolerance=CLOSE):
    for a, b in zip(actual, expected, strict=True):
        assert_close(np.append(wide(a), 1), np.append(wide(b), 1), tolerance)


def make_model(optimizer, **settings):
    tf_keras.utils.set_random_seed(0)
    layers = tf_keras.layers
    table = layers.Embedding(20, 4, input_length=3, name="embedding", **settings)
    model = tf_keras.Sequential([table, layers.Flatten(), layers.Dense(2, name="dense")])
    model.compile(optimizer, "mse")
    return model


def data():
    random = np.random.default_rng(0)
    return random.integers(0, 10, (16, 3)), np.float32(random.normal(size=(16, 2)))


def fit(model):
    model.fit(*data(), batch_size=8, epochs=2, shuffle=False, verbose=0)
    return model


def test_every_default_class_has_a_twin_with_its_signature():
    stock = {
        name: cls
        for name, cls in vars(tf_keras.optimizers).items()
        if inspect.isclass(cls) and name != "Optimizer"
    }
    assert len(stock) == 11
    for name, cls in stock.items():
        assert inspect.signature(getattr(keras2, name)) == inspect.signature(cls)
        assert type(keras2.deserialize(tf_keras.optimizers.serialize(cls()))) is getattr(
            keras2, name
        )
    assert type(keras2.get("adam")) is keras2.Adam
    assert keras2.AdamW(0.01).learning_rate.numpy() == np.float32(0.01)


@every(TWINS)
def test_checkpoints_and_configs_go_both_ways(case, tmp_path):
    history = gradients(steps=4)
    for stock_first in (True, False):
        first, second = Training(case, stock_first), Training(case, not stock_first)
        assert first.optimizer.get_config() == second.optimizer.get_config()
        path = first.train(history[:2]).checkpoint().write(str(tmp_path / "checkpoint"))
        second.optimizer.build(second.variables)
        second.checkpoint().read(path).assert_consumed()
        assert_same(second.state, first.state, 0)
        if case.name != "Nadam" or stock_first:  # Stock's counts its steps outside the checkpoint.
            assert_same(second.train(history[2:]).state, first.train(history[2:]).state)


@pytest.mark.sampled(2)
@every(TWINS)
def test_fit_on_two_replicas_equals_stock_on_one_device(case, mirrored):
    case = case.changed({"global_clipnorm": 0.5} | cases.EMA)
    with mirrored.scope():
        model = make_model(case.make())
    stock = make_model(case.make(stock=True))
    stock.run_eagerly = True  # In a graph, stock's Nadam advances its product for each variable.
    assert_same(fit(model).weights, fit(stock).weights)


@pytest.mark.parametrize(
    ("options", "result"),
    [
        ({}, -2),
        ({"skip_gradients_aggregation": True}, -1),
        ({"experimental_aggregate_gradients": False}, -1),
    ],
    ids=str,
)
def test_replicas_sum_their_gradients_unless_told_not_to(options, result, mirrored):
    with mirrored.scope():
        var, optimizer = tf.Variable(0.0), keras2.SGD(1.0)
    mirrored.run(lambda: optimizer.apply_gradients([(tf.ones([]), var)], **options))
    assert var.numpy() == result


@pytest.mark.parametrize("state_dtype", [None, "bfloat16"])
@pytest.mark.parametrize("file", ["model.keras", "model.h5"])
@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")
def test_saved_model_resumes_exactly_with_our_options(file, state_dtype, tmp_path):
    schedule = tf_keras.optimizers.schedules.CosineDecay(0.1, 20)
    groups = [keras2.Group("embedding", lazy=True, l2=0.1, rate_multiplier=2)]
    model = fit(make_model(keras2.AdamW(schedule, groups=groups, state_dtype=state_dtype)))
    model.save(tmp_path / file)
    loaded = tf_keras.models.load_model(tmp_path / file)
    assert type(loaded.optimizer) is keras2.AdamW
    assert_same(fit(loaded).weights, fit(model).weights, 0)


@pytest.mark.parametrize("dtypes", [("bfloat16", None), (None, "bfloat16")], ids=str)
def test_weights_file_converts_state_of_another_dtype(dtypes, tmp_path):
    source, target = (make_model(keras2.Adam(0.1, state_dtype=dtype)) for dtype in dtypes)
    fit(source).save_weights(tmp_path / "model.weights.h5")
    target.optimizer.build(target.trainable_variables)
    target.load_weights(tmp_path / "model.weights.h5")
    assert_same(target.optimizer.variables, source.optimizer.variables, ONE_STEP[tf.bfloat16])


@every(case for case in ALL if case.name != "Adafactor")
def test_lazy_leaves_the_other_rows_alone(case):
    # Ftrl's rows must be far longer than the epsilon that UnitNorm adds to their norm.
    long_rows = {
        "learning_rate": 50.0,
        "l1_regularization_strength": 0.0,
        "l2_regularization_strength": 0.0,
    }
    keeps_rows = long_rows if case.name == "Ftrl" else {}
    optimizer = case.changed({"lazy": "strict", "weight_decay": 0.1} | keeps_rows).make()
    model = make_model(optimizer, embeddings_constraint=tf_keras.constraints.UnitNorm(1))
    before = model.weights[0].numpy()
    after = fit(model).weights[0].numpy()
    np.testing.assert_array_equal(after[10:], before[10:])
    assert_close(np.linalg.norm(after[:10], axis=1), np.ones(10), CLOSE)


def test_group_with_l2_equals_the_regularizer():
    model = make_model(keras2.Adam(0.1, groups=[keras2.Group("embedding", l2=0.05)]))
    stock = make_model(
        tf_keras.optimizers.Adam(0.1), embeddings_regularizer=tf_keras.regularizers.L2(0.05)
    )
    assert_same(fit(model).weights, fit(stock).weights)


@every(ALL)
def test_compact_state_and_16_bit_weights(case):
    history, full = gradients(steps=1), Training(case)
    full.train(history)
    compact = Training(case.changed({"state_dtype": "bfloat16"})).train(history)
    assert tf.bfloat16 in {slot.dtype for slot in compact.optimizer.variables}
    half = Training(case.changed({"stochastic_rounding": False}), dtype="float16").train(history)
    assert tf.float16 not in {slot.dtype for slot in half.optimizer.variables}
    # One rounding of the slots, or of the weights before and after.
    assert_same(compact.variables, full.variables, 2 * ONE_STEP[tf.bfloat16])
    assert_same(half.variables, full.variables, 4 * ONE_STEP[tf.float16])


def test_loss_scale_optimizer_and_mixed_precision():
    tf_keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        ours, stock = (
            fit(make_model(module.Adam(0.1))) for module in (keras2, tf_keras.optimizers)
        )
    finally:
        tf_keras.mixed_precision.set_global_policy("float32")
    assert_same(ours.weights, stock.weights, 2 * ONE_STEP[tf.float16])  # The layers round so.
    twin = fuse(stock.optimizer)
    assert type(twin.inner_optimizer) is keras2.Adam
    assert (twin.loss_scale, twin.dynamic_counter) == (
        stock.optimizer.loss_scale,
        stock.optimizer.dynamic_counter,
    )


def test_subclass_with_its_own_update_step_gets_stocks_step():
    class Halved(keras2.SGD):
        def update_step(self, gradient, variable):
            super().update_step(gradient / 2, variable)

    var = tf.Variable([1.0])
    with pytest.warns(UserWarning, match="Halved overrides update_step"):
        Halved(0.5).apply_gradients([(tf.ones([1]), var)])
    assert var == 0.75
    with pytest.raises(ValueError, match="`lazy=True` needs the fused step"):
        Halved(lazy=True).apply_gradients([(tf.ones([1]), var)])


def test_unknown_variable_is_named_and_nothing_changes():
    known, unknown = tf.Variable([1.0]), tf.Variable([1.0], name="stranger")
    optimizer = keras2.SGD()
    optimizer.build([known])
    with pytest.raises(KeyError, match="stranger"):
        optimizer.apply_gradients([(tf.ones([1]), var) for var in (known, unknown)])
    assert known == 1


@pytest.mark.sampled
@pytest.mark.parametrize("steps", [0, 2])
@every(case.usual() for case in cases.classes("keras2", "legacy", "v1", twins=True))
def test_fuse_continues_and_leaves_the_original(case, steps):
    history = gradients(steps=4)
    run, stock = (Training(case, stock=True).train(history[:steps]) for _ in range(2))
    original = run.optimizer
    before = list(map(wide, original.variables()))
    run.optimizer = fuse(original)
    assert type(run.optimizer) is case.cls
    assert fuse(run.optimizer) is run.optimizer
    assert_same(run.train(history[steps:]).variables, stock.train(history[steps:]).variables)
    assert_same(original.variables(), before, 0)


def test_fuse_gives_options_to_a_built_optimizer_and_keeps_its_exclusions():
    def trained(convert):
        optimizer = tf_keras.optimizers.AdamW(0.1, 0.5)
        optimizer.exclude_from_weight_decay(var_names=["dense"])
        model = fit(make_model(optimizer))
        model.compile(convert(optimizer), "mse")
        return model.get_weights(), fit(model).get_weights()

    before, ours = trained(
        lambda stock: fuse(stock, groups=[keras2.Group("embedding", lazy="strict")])
    )
    np.testing.assert_array_equal(ours[0][10:], before[0][10:])
    assert_same(trained(fuse)[1], trained(lambda stock: stock)[1])
    with pytest.raises(TypeError, match="legacy or v1 optimizer has no `lazy`"):
        fuse(tf_keras.optimizers.legacy.Adam(), lazy=True)


def test_fuse_in_a_v1_graph_shares_the_state():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        var, stock = tf.Variable([1.0]), tf.compat.v1.train.MomentumOptimizer(0.5, 0.5)
        first = stock.apply_gradients([(tf.ones([1]), var)])
        second = fuse(stock).apply_gradients([(tf.ones([1]), var)])
        session.run(tf.compat.v1.global_variables_initializer())
        session.run(first)
        session.run(second)
        assert session.run(var) == 1 - 0.5 - 0.75


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("make", "names"),
    [
        (tf_keras.optimizers.Adam, ["stock", "tf_ops", "tf_ops, lazy=True"]),
        (keras2.RowwiseAdagrad, ["stock", "tf_ops", "tf_ops, lazy=True"]),
        (tf_keras.optimizers.legacy.Adam, ["stock", "tf_ops"]),
        (tf_ops.legacy.Yogi, ["stock", "tf_ops"]),
    ],
)
def test_compare_leaves_the_model_as_it_was(make, names):
    model, untouched = fit(make_model(make())), fit(make_model(make()))
    result = tf_ops.compare(model, *data(), seconds=0.01)
    assert (list(result.seconds), result.sparse) == (names, [model.weights[0].name])
    assert_same(fit(model).weights, fit(untouched).weights, 0)


def test_python_rule_equals_the_built_in_one_and_is_saved(tmp_path):
    options = {"weight_decay": 0.1, "global_clipnorm": 0.5, "lazy": True}
    model = fit(make_model(my_adamax.keras2(0.05, beta_1=0.8, **options)))
    assert_same(model.weights, fit(make_model(keras2.Adamax(0.05, 0.8, **options))).weights)
    model.save(tmp_path / "model.keras")
    assert_same(
        fit(tf_keras.models.load_model(tmp_path / "model.keras")).weights, fit(model).weights, 0
    )


@pytest.mark.parametrize(
    "strategy", ["none", pytest.param("parameter_server", marks=pytest.mark.full_only)]
)
def test_recommenders_retrieval_model_with_a_composite_optimizer(strategy):
    python("-m", "support.retrieval", strategy, TF_USE_LEGACY_KERAS="1")


def test_slot_may_be_added_before_the_build():
    var, optimizer = tf.Variable([1.0]), keras2.SGD(0.5)
    slot = optimizer.add_variable_from_reference(var, "mine")
    optimizer.apply_gradients([(tf.ones([1]), var)])
    assert (slot.numpy(), var.numpy()) == (0, 0.5)


def test_optimizer_that_was_restored_before_its_build_saves_all_its_state(tmp_path):
    var, optimizer = tf.Variable(1.0), keras2.Nadam(0.1)
    for _ in range(3):
        for _ in range(2):
            optimizer.apply_gradients([(tf.constant(1.0), var)])
        path = tf.train.Checkpoint(optimizer).write(str(tmp_path / "checkpoint"))
        optimizer = keras2.Nadam(0.1)
        tf.train.Checkpoint(optimizer).read(path).expect_partial()
    assert float(var) == pytest.approx(0.5314, abs=1e-4)  # Of an unbroken run, to four decimals.


@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")
def test_hdf5_file_tells_layers_of_one_name_apart(tmp_path):
    def part():
        layer = tf_keras.layers.Dense(1, use_bias=False, kernel_initializer="ones", name="same")
        return tf_keras.Sequential([tf_keras.Input([1]), layer])

    model = tf_keras.Sequential([tf_keras.Input([1]), part(), part()])
    model.compile(keras2.SGD(0.25, groups=[keras2.Group(model.layers[1:], 0)]), "mse")
    model.save(str(tmp_path / "model.h5"))
    loaded = tf_keras.models.load_model(str(tmp_path / "model.h5"))
    loaded.train_on_batch(np.ones([1, 1]), np.zeros([1, 1]))
    assert [weight.item() for weight in loaded.get_weights()] == [0.5, 1]


def test_shallow_copy_has_settings_of_its_own():
    optimizer, var = copy.copy(keras2.SGD(0.5)), tf.Variable(1.0)
    optimizer.clipvalue = 0.25
    optimizer.apply_gradients([(tf.constant(1.0), var)])
    assert var.numpy() == 0.875


def test_dropped_optimizer_is_freed_without_the_cycle_collector():
    optimizer = keras2.Adam()
    optimizer.build([tf.Variable([1.0])])
    reference = weakref.ref(optimizer)
    del optimizer
    assert reference() is None
