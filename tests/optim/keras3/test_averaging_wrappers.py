"""Lookahead and SWA in Keras 3, and Prodigy's state, beyond the parity of their steps."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.keras_training import Run, assert_same, fit, gradients, make_model, state_of
from support.reference import MANY_STEPS

import tf_ops
from tf_ops import legacy, optimizers

CLOSE = MANY_STEPS[tf.float32]
every_wrapper = pytest.mark.parametrize(
    "wrap",
    [lambda inner: optimizers.Lookahead(inner, 2), lambda inner: optimizers.SWA(inner, 1, 2)],
    ids=["Lookahead", "SWA"],
)


def final_weights(run):
    run.optimizer.finalize_variable_values(run.variables)
    return run.variables


@every_wrapper
def test_fit_equals_that_around_stock_and_on_two_replicas_and_under_xla(wrap, mirrored):
    expected = fit(make_model(wrap(keras.optimizers.SGD(0.1)), run_eagerly=True)).weights
    with mirrored.scope():
        model = make_model(wrap(optimizers.SGD(0.1)))
    assert_same(fit(model).weights, expected, CLOSE)
    model = make_model(wrap(optimizers.SGD(0.1)))
    model.jit_compile = True
    assert_same(fit(model).weights, expected, CLOSE)
    with pytest.raises(AssertionError):
        assert_same(fit(make_model(optimizers.SGD(0.1), run_eagerly=True)).weights, expected, CLOSE)


@every_wrapper
def test_saved_model_resumes_exactly(wrap, tmp_path):
    model = fit(make_model(wrap(optimizers.Nadam(0.05, weight_decay=0.1))))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_same(state_of(fit(loaded)), state_of(fit(model)), 0)


@every_wrapper
def test_calls_that_only_accumulate_do_not_count(wrap):
    twice = Run(wrap(optimizers.Adam(0.1, gradient_accumulation_steps=2))).train(
        np.repeat(range(5), 2)
    )
    assert_same(
        final_weights(twice), final_weights(Run(wrap(optimizers.Adam(0.1))).train(range(5))), CLOSE
    )


@pytest.mark.parametrize("outside", [False, True])
@every_wrapper
def test_steps_that_loss_scaling_skips_do_not_count(wrap, outside):
    def scaled(inner):
        return optimizers.LossScaleOptimizer(inner, 2.0)

    run = Run(scaled(wrap(optimizers.Adam(0.1))) if outside else wrap(scaled(optimizers.Adam(0.1))))
    assert run.optimizer.scale_loss(1.0) == 2
    for step in range(5):
        run.optimizer.apply(
            [run.optimizer.scale_loss(g) for g in gradients(step, dense=True)], run.variables
        )
        run.optimizer.apply([np.nan * g for g in gradients(step, dense=True)], run.variables)
    assert_same(
        final_weights(run), final_weights(Run(wrap(optimizers.Adam(0.1))).train(range(5))), CLOSE
    )


@pytest.mark.parametrize(
    "make", [lambda: optimizers.Lookahead("adam", 2), lambda: optimizers.Prodigy(d0=0.01)]
)
def test_copy_of_the_weights_is_that_of_the_first_step(make):
    early, late = Run(make()), Run(make())
    early.optimizer.build(early.variables)
    for var in (*early.variables, *late.variables):
        var.assign(var * 2)
    assert_same(early.train(range(4)).variables, late.train(range(4)).variables, 0)


@pytest.mark.parametrize(("steps", "mean"), [(15, 9), (10, 5.5), (11, 6)])
@pytest.mark.parametrize("module", [optimizers, legacy])
def test_end_of_swa_counts_as_a_snapshot_once(module, steps, mean):
    var, optimizer = tf.Variable(0.0), module.SWA(module.SGD(1.0))
    for _ in range(steps):
        optimizer.apply_gradients([(tf.constant(-1.0), var)])
    for _ in range(2):
        optimizer.assign_average_vars([var])
        assert float(var) == pytest.approx(mean, rel=CLOSE)


@pytest.mark.parametrize(
    ("module", "outer"),
    [(optimizers, None), (optimizers, optimizers.LossScaleOptimizer), (legacy, None)],
)
def test_lookahead_leaves_a_variable_that_is_not_passed(module, outer):
    a, b, optimizer = tf.Variable(1.0), tf.Variable(1.0), module.Lookahead(module.SGD(0.1), 2)
    optimizer = outer(optimizer, 1.0) if outer else optimizer
    for variables in ([a, b], [a, b], [b], [b]):
        optimizer.apply_gradients([(tf.constant(1.0), var) for var in variables])
        if int(optimizer.iterations) == 2:
            a.assign(5)
    assert_same([a, b], [5, 0.8], CLOSE)


@pytest.mark.parametrize("name", ["clipnorm", "clipvalue", "global_clipnorm"])
@every_wrapper
def test_clipping_may_be_set_on_the_wrapper(wrap, name):
    var, optimizer = (
        tf.Variable([0.0]),
        wrap(optimizers.LossScaleOptimizer(optimizers.SGD(1.0), 1.0)),
    )
    setattr(optimizer, name, 0.5)
    optimizer.apply([tf.constant([4.0])], [var])
    assert (getattr(optimizer, name), var.numpy()) == (0.5, -0.5)


def test_swap_ema_weights_sees_through_nested_wrappers():
    inner = optimizers.SGD(0.1, use_ema=True)
    model = make_model(optimizers.SWA(optimizers.Lookahead(inner)))
    model.optimizer.apply([tf.ones_like(w) for w in model.weights], model.weights)
    model.optimizer.apply([tf.ones_like(w) for w in model.weights], model.weights)
    averages, callback = [v.numpy() for v in inner.variables[2:]], keras.callbacks.SwapEMAWeights()
    callback.set_model(model)
    callback.on_test_begin()
    assert_same(model.weights, averages, CLOSE)


def test_swa_around_a_moving_average_may_end_twice():
    run = Run(optimizers.SWA(optimizers.SGD(0.1, use_ema=True), average_period=3)).train(range(5))
    first = [var.numpy() for var in final_weights(run)]
    assert_same(final_weights(run), first, 0)


def test_swa_without_a_snapshot_leaves_the_weights():
    run = Run(optimizers.SWA("sgd", start_averaging=5)).train(range(5))
    assert_same(final_weights(run), Run(optimizers.SGD()).train(range(5)).variables, 0)


@every_wrapper
def test_rate_is_the_inner_ones_and_tools_see_through(wrap):
    model = make_model(wrap(keras.optimizers.Adam()))
    fit(model, callbacks=[keras.callbacks.LearningRateScheduler(lambda epoch: 0.5)])
    assert model.optimizer.inner_optimizer.learning_rate == 0.5
    twin = optimizers.fuse(model.optimizer)
    assert type(twin.inner_optimizer) is optimizers.Adam
    assert_same(twin.variables, model.optimizer.variables, 0)
    assert "struct Adam" in tf_ops.explain(twin)
    with pytest.raises(TypeError, match="must be a Keras 3 optimizer"):
        wrap(None)


def test_prodigy_sums_over_groups_and_keeps_its_start_exact():
    plain = Run(optimizers.Prodigy(d0=0.01)).train([0] * 8)
    grouped = Run(optimizers.Prodigy(d0=0.01, groups=[optimizers.Group("bias")])).train([0] * 8)
    assert float(plain.optimizer.d) > 0.02
    assert_same(
        [grouped.optimizer.d, *grouped.variables], [plain.optimizer.d, *plain.variables], CLOSE
    )
    compact = Run(optimizers.Prodigy(state_dtype="bfloat16")).train([0])
    assert {v.dtype for v in compact.optimizer.variables if "start" in v.name} == {"float32"}


def test_ademamix_takes_schedules_and_saves_them():
    schedules = keras.optimizers.schedules
    optimizer = optimizers.AdEMAMix(
        0.1,
        beta_3=schedules.PolynomialDecay(0.5, 2, 0.75),
        alpha=schedules.PolynomialDecay(0.0, 2, 4.0),
    )
    by_hand = Run(optimizers.AdEMAMix(0.1))
    for step, values in enumerate([(0.5, 0), (0.625, 2), (0.75, 4), (0.75, 4)]):
        by_hand.optimizer.beta_3, by_hand.optimizer.alpha = values
        by_hand.train([step])
    copy = optimizers.deserialize(keras.optimizers.serialize(optimizer))
    assert_same(Run(copy).train(range(4)).variables, by_hand.variables, CLOSE)
