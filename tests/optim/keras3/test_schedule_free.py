"""ScheduleFreeAdamW's two sets of weights. test_parity.py has its steps."""

import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.keras_training import Run, assert_same, fit, make_model
from support.reference import MANY_STEPS, assert_close, wide

from tf_ops import optimizers
from tf_ops.optimizers import ScheduleFreeAdamW

CLOSE = MANY_STEPS[tf.float32]


@pytest.mark.parametrize(("decay", "result"), [(None, 0.019104), (0.1, 0.015919)])
def test_end_of_training_is_that_of_the_authors_package(backend, decay, result):
    """The results are those of schedulefree 1.4.1 after `eval()`, to six decimals."""
    var, optimizer = tf.Variable(1.0), ScheduleFreeAdamW(0.1, weight_decay=decay)
    step = backend.compile(lambda: optimizer.apply([var + 0], [var]))
    for _ in range(100):
        step()
    for _ in range(2):
        optimizer.finalize_variable_values([var])
        assert float(var) == pytest.approx(result, abs=1e-6)


def make():
    return ScheduleFreeAdamW(0.05, warmup_steps=3, weight_decay=0.1)


@pytest.mark.parametrize("calls", ["eval", "eval eval train", "train", "eval train train"])
def test_eval_and_train_in_any_order_do_not_change_the_run(calls):
    run = Run(make())
    for step in range(4):
        for name in calls.split():
            getattr(run.optimizer, name)()
        run.train([step])
    assert_same(run.variables, Run(make()).train(range(4)).variables, CLOSE)


@pytest.mark.parametrize("ends", [False, True])
@pytest.mark.parametrize("way", ["checkpoint", "weights", "pickle", "fuse"])
def test_copy_knows_which_weights_it_has(way, ends, tmp_path):
    def trained(model, steps):
        for _ in range(steps):
            model.optimizer.apply([tf.sin(w) + 1 for w in model.weights], model.weights)
        return model

    model, copy = trained(make_model(make()), 4), trained(make_model(make()), 1)
    if ends:
        model.optimizer.eval()
    if way == "checkpoint":
        path = tf.train.Checkpoint(model).write(str(tmp_path / "c"))
        tf.train.Checkpoint(copy).read(path).assert_consumed()
    elif way == "weights":
        model.save_weights(tmp_path / "m.weights.h5")
        copy.load_weights(tmp_path / "m.weights.h5")
    else:
        copy = pickle.loads(pickle.dumps(model))
        if way == "fuse":
            copy.optimizer = optimizers.fuse(copy.optimizer, rounding_seed=1)
    assert_same(trained(copy, 2).weights, trained(model, 2).weights, 0)


def test_two_fits_with_a_save_between(mirrored, tmp_path):
    model = fit(make_model(make(), run_eagerly=True))
    model.save(tmp_path / "model.keras")
    plain, prepared = (keras.saving.load_model(tmp_path / "model.keras") for _ in range(2))
    plain.run_eagerly = prepared.run_eagerly = True
    assert_same(fit(plain).weights, fit(model).weights, 0)
    with mirrored.scope():
        whole = make_model(make())
    prepared.optimizer.train()
    assert_same(fit(prepared).weights, fit(whole, epochs=2).weights, CLOSE)


def test_saved_model_holds_a_step(tmp_path):
    module = tf.Module()
    module.var, module.optimizer = tf.Variable(1.0), make()
    module.step = tf.function(lambda: module.optimizer.apply([module.var + 0], [module.var]))
    module.step()
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    loaded.step(), module.step()
    assert loaded.var == module.var


def test_step_at_rate_zero_with_compact_state_changes_nothing():
    var = tf.Variable([1.001])
    ScheduleFreeAdamW(0.0, state_dtype="bfloat16").apply([tf.ones([1])], [var])
    assert_close(var, np.float32([1.001]), 0)


def test_state_of_stock_goes_on_from_its_average():
    if not hasattr(keras.optimizers, "ScheduleFreeAdamW"):
        pytest.skip("this Keras has none")
    run = Run(keras.optimizers.ScheduleFreeAdamW(0.1)).train(range(3))
    before, twin = list(map(wide, run.variables)), optimizers.fuse(run.optimizer)
    twin.eval()
    assert_same(run.variables, before, 0)
    twin.train()
    points = [0.9 * x + 0.1 * wide(z) for x, z in zip(before, twin.variables[2::2], strict=True)]
    assert_same(run.variables, points, CLOSE)


def test_what_it_cannot_do_is_refused():
    for options in ({"lazy": True}, {"groups": [optimizers.Group("table", lazy=True)]}):
        with pytest.raises(ValueError, match="averages every row in each step"):
            ScheduleFreeAdamW(**options)
        with pytest.raises(ValueError, match="averages every row in each step"):
            optimizers.fuse(ScheduleFreeAdamW(), **options)
    with pytest.raises(ValueError, match="`beta_1` must be above 0"):
        Run(ScheduleFreeAdamW(beta_1=0.0)).train([0])


def test_eval_after_a_restore_needs_the_build(tmp_path):
    run, var, optimizer = Run(make()), keras.Variable(0.0), make()
    checkpoint = tf.train.Checkpoint(
        optimizer=run.train(range(3)).optimizer, gain=run.variables[-1]
    )
    path = checkpoint.write(str(tmp_path / "c"), tf.train.CheckpointOptions(enable_async=True))
    run.optimizer.eval()
    checkpoint.sync()
    restored = Run(make())
    tf.train.Checkpoint(optimizer=restored.optimizer, gain=restored.variables[-1]).read(path)
    restored.optimizer.eval()
    assert_same(restored.variables[-1:], run.variables[-1:], 0)
    tf.train.Checkpoint(optimizer=optimizer, gain=var).read(path).expect_partial()
    with pytest.raises(ValueError, match="restored but is not built"):
        optimizer.eval()
