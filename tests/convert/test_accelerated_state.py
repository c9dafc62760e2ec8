"""An accelerated model stays the user's: its optimizer, its files and its penalty."""

import copy
import gc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.accelerated import (
    BOTH,
    ROWS,
    WIDTH,
    assert_trains_alike,
    click_model,
    data,
    entry,
    fit,
    forms,
)
from support.processes import python

import tf_ops
from tf_ops.python.convert import model as converting
from tf_ops.python.runtime import twins

TABLE = [ROWS, WIDTH]
each_keras = pytest.mark.parametrize("stock", BOTH.values(), ids=BOTH)
FRONT_ENDS = {
    "keras": keras.optimizers,
    "keras2": tf_keras.optimizers,
    "legacy": tf_keras.optimizers.legacy,
}
STOCK_CLASSES = [
    pytest.param(cls, id=f"{front}.{name}")
    for front, module in FRONT_ENDS.items()
    for name in getattr(tf_ops, {"keras": "optimizers"}.get(front, front)).__all__
    if name != "LossScaleOptimizer" and twins.ours_for(cls := getattr(module, name, None))
]


def assert_same_weights(model, other):
    np.testing.assert_equal(model.get_weights(), other.get_weights())


@pytest.mark.sampled(2)
@pytest.mark.parametrize("cls", STOCK_CLASSES)
def test_trained_optimizer_keeps_its_state_and_goes_on_as_a_fused_copy_would(cls):
    stock = keras if issubclass(cls, keras.Optimizer) else tf_keras
    ours, theirs = (click_model(stock, cls(0.05)) for _ in range(2))
    optimizer = ours.optimizer
    fit(ours, epochs=1), fit(theirs, epochs=1)
    state = list(optimizer.variables() if callable(optimizer.variables) else optimizer.variables)
    assert entry(tf_ops.accelerate(ours), "optimizer").changed
    theirs.compile(
        tf_ops.optimizers.fuse(theirs.optimizer), "mse", metrics=["mae"], jit_compile=False
    )
    for model in (ours, theirs):
        getattr(model.optimizer, "train", lambda: None)()  # Schedule-free leaves its averages.
    assert_trains_alike(ours, theirs)
    assert ours.optimizer is optimizer and type(optimizer) is twins.ours_for(cls)
    now = optimizer.variables() if callable(optimizer.variables) else optimizer.variables
    assert list(map(id, now)) == list(map(id, state))


@pytest.mark.sampled(1)
@each_keras
def test_earlier_references_to_the_optimizer_keep_working(stock, tmp_path):
    model = click_model(stock, optimizer := stock.optimizers.Adam(0.05, use_ema=True))
    checkpoint, steps = tf.train.Checkpoint(model=model, optimizer=optimizer), optimizer.iterations
    fit(model, epochs=1)
    tf_ops.accelerate(model)
    fit(model, epochs=1)
    assert steps.numpy() == 6
    path = checkpoint.write(str(tmp_path / "checkpoint"))
    expected = fit(model)
    checkpoint.read(path)
    assert fit(model) == expected
    optimizer.learning_rate = 0.0
    optimizer.reset_rows(model.weights[0], [1], 7.0)
    fit(model, epochs=1)
    np.testing.assert_allclose(model.get_weights()[0][1], 7, rtol=1e-6)  # The average's rounding.


def test_schedule_without_a_config_and_exclusions_come_along():
    class Schedule(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 0.1 / (1 + tf.cast(step, tf.float32))

    def make():
        optimizer = keras.optimizers.AdamW(Schedule(), weight_decay=0.5)
        optimizer.exclude_from_weight_decay(var_names=["kernel"])
        return click_model(optimizer=optimizer)

    report = tf_ops.accelerate(ours := make())
    assert entry(report, "optimizer").changed
    assert_trains_alike(ours, make())


@pytest.mark.skipif(not hasattr(keras.optimizers, "MultiOptimizer"), reason="this Keras has none")
@pytest.mark.sampled(1)
@pytest.mark.parametrize("by_function", [False, True])
def test_members_of_a_multi_optimizer_inside_loss_scaling(by_function):
    def make():
        stock = keras.optimizers
        routes = stock.OptimizerMap(stock.SGD(0.1), {".*embeddings": stock.Adagrad(0.1)})
        multi = stock.MultiOptimizer((lambda var: routes(var)) if by_function else routes)
        return click_model(optimizer=stock.LossScaleOptimizer(multi, 8.0))

    tf_ops.accelerate(ours := make())
    assert_trains_alike(ours, make())
    assert not forms(ours, TABLE)
    assert {type(x).__module__ for x in ours.optimizer.inner_optimizer.optimizers} == {
        "tf_ops.optimizers"
    }


@pytest.mark.sampled(1)
@each_keras
def test_penalty_counts_once_after_a_second_call_and_a_new_compile(stock):
    ours, theirs = click_model(stock), click_model(stock)
    tf_ops.accelerate(ours, lazy=True)
    tf_ops.accelerate(ours)  # Which also ends the laziness.
    assert_trains_alike(ours, theirs)
    for model in (ours, theirs):
        model.compile(stock.optimizers.SGD(0.1), "mse")
    assert_trains_alike(ours, theirs)


@pytest.mark.sampled(1)
@each_keras
@pytest.mark.parametrize("route", ["clone", "deepcopy", "load"])
def test_penalty_counts_once_in_a_copy(stock, route, tmp_path):
    tf_ops.accelerate(model := click_model(stock))
    model.optimizer.build(model.trainable_variables)
    if route == "load":
        model.save(tmp_path / "model.keras")
        other = stock.models.load_model(tmp_path / "model.keras")
    elif route == "deepcopy":
        other = copy.deepcopy(model)
    else:
        other = stock.models.clone_model(model)
        other.set_weights(model.get_weights())
        other.compile("adam", "mse", metrics=["mae"])
    assert_trains_alike(other, click_model(stock))
    assert forms(other, TABLE) == (route != "deepcopy" or stock is tf_keras)


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("stock", "suffix"), [(keras, "keras"), (tf_keras, "keras"), (tf_keras, "h5")]
)
@pytest.mark.parametrize("lazy", [False, True])
def test_loaded_model_resumes_bit_for_bit_after_the_same_call(
    stock, suffix, lazy, tmp_path, recwarn
):
    tf_ops.accelerate(model := click_model(stock), lazy=lazy)
    fit(model)
    model.save(path := str(tmp_path / f"model.{suffix}"))
    loaded = stock.models.load_model(path)
    assert (
        any("call `tf_ops.accelerate(model, lazy=True)`" in str(x.message) for x in recwarn) == lazy
    )
    tf_ops.accelerate(loaded, lazy=lazy)
    assert fit(loaded) == fit(model)
    assert_same_weights(loaded, model)


@pytest.mark.full_only
def test_file_loads_without_tf_ops(tmp_path):
    tf_ops.accelerate(model := click_model(), lazy=True)
    fit(model)
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "io.npz", x=data()[0], y=model(data()[0]))
    python(
        "-c",
        f"""import sys, keras, numpy as np
model = keras.models.load_model("{tmp_path}/model.keras", compile=False)
io = np.load("{tmp_path}/io.npz")
np.testing.assert_array_equal(model(io["x"]), io["y"])
assert len(model.losses) == 1 and "tf_ops" not in sys.modules""",
    )


@pytest.mark.parametrize(
    ("make", "part", "words"),
    [
        (
            lambda: click_model(optimizer=type("Mine", (keras.optimizers.SGD,), {})()),
            "optimizer",
            "no twin",
        ),
        (lambda: click_model(optimizer=keras.optimizers.Lamb()), "lazy", "whole variables"),
        (lambda: click_model(optimizer=keras.optimizers.SGD(use_ema=True)), "lazy", "use_ema"),
        (
            lambda: click_model(tf_keras, tf_keras.optimizers.legacy.Adam()),
            "of table",
            "not legacy",
        ),
        (
            lambda: click_model(table=keras.layers.Embedding(*TABLE, "ones", "l1")),
            "regularizer",
            "Only a fixed L2",
        ),
        (
            lambda: click_model(table=keras.layers.ReversibleEmbedding(*TABLE, name="tied")),
            "tied",
            "dense",
        ),
        (
            lambda: click_model(optimizer=tf_ops.optimizers.SWA("adam")),
            "validation",
            "SwapAverages",
        ),
    ],
)
def test_report_says_what_was_left_and_why(make, part, words):
    found = entry(tf_ops.accelerate(make(), lazy=True), part)
    assert not found.changed and words in found.note + found.advice


def test_built_optimizer_with_16_bit_state_stays_stocks():
    model = click_model(table=keras.layers.Embedding(*TABLE, dtype="bfloat16"))
    model.optimizer.build(model.trainable_variables)
    assert "has 16 bits" in entry(tf_ops.accelerate(model), "optimizer").note
    assert type(model.optimizer) is keras.optimizers.Adam


@pytest.mark.sampled(1)
@each_keras
def test_model_is_unchanged_after_an_error(stock, monkeypatch):
    model = click_model(stock)
    fit(model, epochs=1)
    before = type(model.optimizer), dict(vars(model.optimizer)), dict(vars(model))
    monkeypatch.setattr(converting, "_report_settings", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tf_ops.accelerate(model, lazy=True)
    for now, then in zip((vars(model.optimizer), vars(model)), before[1:], strict=True):
        assert {k: id(v) for k, v in now.items()} == {k: id(v) for k, v in then.items()}
    assert type(model.optimizer) is before[0]


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="must be a Keras model, but is a Dense"):
        tf_ops.accelerate(keras.layers.Dense(1))
    for stock in BOTH.values():
        with pytest.raises(ValueError, match="Compile the model"):
            tf_ops.accelerate(stock.Sequential())
    with pytest.raises(ValueError, match="`lazy` must be"):
        tf_ops.accelerate(click_model(), lazy="very")


def test_dropped_model_is_freed():
    tf_ops.accelerate(model := click_model(), lazy=True)
    fit(model, epochs=1)
    table = weakref.ref(model.weights[0].value)
    del model
    gc.collect()
    assert table() is None
