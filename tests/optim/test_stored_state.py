"""State never loads into the wrong slot, and is never dropped, in Keras 3 and Keras 2."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.keras_training import assert_same

from tf_ops import keras2, optimizers, rule

OURS = {keras: optimizers, tf_keras: keras2}
each_keras = pytest.mark.parametrize("stock", OURS, ids=["keras3", "keras2"])
each_file = pytest.mark.parametrize("file", ["model.weights.h5", "checkpoint"])
built_or_not = pytest.mark.parametrize("is_built", [False, True], ids=["unbuilt", "built"])
X, Y = np.array([[1.0, -2.0], [0.5, 3.0]], np.float32), np.array([[1.0], [-4.0]], np.float32)


def model_with(stock, optimizer, is_built=False):
    model = stock.Sequential([stock.Input([2]), stock.layers.Dense(1, kernel_initializer="ones")])
    model.compile(optimizer, "mse", run_eagerly=not tf.distribute.has_strategy())
    if is_built:
        model.optimizer.build(model.trainable_variables)
    return model


def trained(model, steps=2):
    for _ in range(steps):
        model.train_on_batch(X, Y)
    return model


def hand_over(source, target, path):
    if path.suffix:
        source.save_weights(str(path))
        target.load_weights(str(path))
    else:
        written = tf.train.Checkpoint(model=source, optimizer=source.optimizer).write(str(path))
        tf.train.Checkpoint(model=target, optimizer=target.optimizer).read(written).expect_partial()
    return target


@each_keras
@each_file
@built_or_not
def test_another_algorithms_state_stays_out(stock, file, is_built, tmp_path):
    source = trained(model_with(stock, OURS[stock].Adam(0.5)))
    target, fresh = (model_with(stock, OURS[stock].Adadelta(1.0), is_built) for _ in range(2))
    with pytest.warns(UserWarning, match="state of Adam .*, and this optimizer is Adadelta"):
        hand_over(source, target, tmp_path / file)
    fresh.set_weights(source.get_weights())
    assert_same(trained(target).weights, trained(fresh).weights, 0)


@each_keras
@each_file
@built_or_not
def test_rule_finds_its_slots_in_another_order(stock, file, is_built, tmp_path):
    def step(var, grad, m, v):
        return var - m / (1 + v), m + grad, v + grad**2

    def reordered(var, grad, v, m):
        var, m, v = step(var, grad, m, v)
        return var, v, m

    def model(function, is_built=False):
        made = rule(function, slots={"m": 0, "v": 0})
        return model_with(stock, (made.keras if stock is keras else made.keras2)(), is_built)

    source = trained(model(step))
    for function in (reordered, reordered, step):  # Each file but the first is a loaded model's.
        target = hand_over(source, model(function, is_built), tmp_path / file)
        assert_same(trained(target).weights, trained(source).weights, 0)
        source = target


@pytest.mark.filterwarnings("ignore:Skipping variable loading")  # Of Keras's own wrapper.
@pytest.mark.parametrize(
    ("stock", "make"),
    [
        (keras, lambda: optimizers.Adam(0.1, use_ema=True, state_dtype="bfloat16")),
        (keras, lambda: optimizers.ScheduleFreeAdamW(0.1)),
        (keras, lambda: optimizers.Lookahead(optimizers.Adam(0.1), sync_period=3)),
        (keras, lambda: optimizers.LossScaleOptimizer(optimizers.Nadam(0.1), 8.0, 3)),
        (keras, lambda: keras.optimizers.LossScaleOptimizer(optimizers.Adam(0.1))),
        (tf_keras, lambda: keras2.Adam(0.1, use_ema=True, state_dtype="bfloat16")),
    ],
)
def test_weights_file_resumes_an_optimizer_that_is_not_built(stock, make, tmp_path):
    source = trained(model_with(stock, make()))
    target = hand_over(source, model_with(stock, make()), tmp_path / "model.weights.h5")
    assert_same(trained(target).weights, trained(source).weights, 0)


@each_keras
def test_so_it_does_on_replicas(stock, mirrored, tmp_path):
    with mirrored.scope():
        source, target = (model_with(stock, OURS[stock].Adam(0.1)) for _ in range(2))
    source.fit(X, Y, verbose=0)
    hand_over(source, target, tmp_path / "model.weights.h5")
    for model in (source, target):
        model.fit(X, Y, shuffle=False, verbose=0)
    assert_same(target.weights, source.weights, 0)


def test_unbuilt_optimizer_keeps_the_programs_rate(tmp_path):
    source = trained(model_with(keras, optimizers.Adam(0.5)))
    target = hand_over(source, model_with(keras, optimizers.Adam(0.25)), tmp_path / "m.weights.h5")
    source.optimizer.learning_rate = 0.25
    with pytest.warns(UserWarning, match="your rate of 0.25 and not the stored 0.5"):
        assert_same(trained(target).weights, trained(source).weights, 0)


def test_state_for_other_variables_is_left_out(tmp_path):
    source = trained(model_with(keras, optimizers.Adam()))
    target = hand_over(source, model_with(keras, optimizers.Adam()), tmp_path / "m.weights.h5")
    target.layers[0].bias.trainable = False
    with pytest.warns(UserWarning, match="for other variables"):
        assert trained(target, 1).optimizer.iterations == 1


@pytest.mark.parametrize("wrappers", [keras.optimizers, optimizers])
def test_another_algorithms_state_never_trains_inside_loss_scaling(wrappers, tmp_path):
    source, target = (
        model_with(keras, wrappers.LossScaleOptimizer(cls(), 8.0), is_built=True)
        for cls in (optimizers.Adam, optimizers.Adadelta)
    )
    expected = pytest.warns(UserWarning, match="keeps its own state")
    if wrappers is keras.optimizers:
        expected = pytest.raises(ValueError, match=r"Compile with tf_ops\.optimizers\.LossScale")
    with expected:
        hand_over(trained(source), target, tmp_path / "model.weights.h5")


@each_file
@pytest.mark.parametrize("rows", [[0], [0, 1]])
def test_restore_replaces_the_rows_of_an_open_round(file, rows, tmp_path):
    """The second case has the same sum in the row that the optimizer knew of."""

    def make():
        model = keras.Sequential([keras.Input([1]), keras.layers.Embedding(3, 1)])
        model.set_weights([np.array([[1.0], [2.0], [4.0]])])
        model.compile(optimizers.SGD(1.0, gradient_accumulation_steps=2))

        @tf.function
        def apply(ids):
            model.optimizer.apply([tf.IndexedSlices(tf.ones([len(ids), 1]), ids)], model.weights)

        return model, lambda ids: apply(tf.constant(ids))

    (source, first), (target, second) = make(), make()
    first(rows), second([1])
    hand_over(source, target, tmp_path / file)
    second([2])
    assert target.get_weights()[0][:, 0].tolist() == [0.5, 1.5 if 1 in rows else 2, 3.5]


@each_keras
@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize("replicas", [False, True])
def test_average_starts_at_the_weights_that_training_starts_at(stock, steps, replicas, mirrored):
    with mirrored.scope() if replicas else contextlib.nullcontext():
        model = model_with(stock, OURS[stock].SGD(0.0, use_ema=True), is_built=True)
    model.set_weights([np.full([2, 1], 5.0), np.full([1], 5.0)])
    model.optimizer.iterations.assign(1000)
    if steps:
        model.fit(X, Y, verbose=0)
    model.optimizer.finalize_variable_values(model.trainable_variables)
    assert_same(model.weights, [np.full([2, 1], 5.0), np.full([1], 5.0)], 0)


@each_keras
@each_file
@built_or_not
@pytest.mark.parametrize(
    ("name", "saved", "loading"),
    [
        ("SGD", {"momentum": 0.9}, {"use_ema": True}),
        ("RMSprop", {"momentum": 0.9}, {"centered": True}),
        ("Adam", {"amsgrad": True}, {"use_ema": True}),
    ],
)
def test_state_for_other_options_stays_out(stock, file, is_built, name, saved, loading, tmp_path):
    cls = getattr(OURS[stock], name)
    source = trained(model_with(stock, cls(**saved)))
    target, fresh = (model_with(stock, cls(**loading), is_built) for _ in range(2))
    with pytest.warns(UserWarning, match="keeps its own state"):
        hand_over(source, target, tmp_path / file)
    fresh.set_weights(source.get_weights())
    assert_same(trained(target).optimizer.variables, trained(fresh).optimizer.variables, 0)


@each_keras
@each_file
def test_later_load_replaces_state_that_waits_for_the_build(stock, file, tmp_path):
    first, second, target = (model_with(stock, OURS[stock].Adam(0.1)) for _ in range(3))
    hand_over(trained(first), target, tmp_path / "first.weights.h5")
    hand_over(trained(second, 5), target, tmp_path / file)
    assert_same(trained(target).weights, trained(second).weights, 0)


@each_keras
def test_state_that_waits_for_the_build_is_saved(stock, tmp_path):
    source = trained(model_with(stock, OURS[stock].Adam(0.1)))
    waiting = hand_over(source, model_with(stock, OURS[stock].Adam(0.1)), tmp_path / "m.weights.h5")
    waiting.save(tmp_path / "model.keras")
    loaded = stock.models.load_model(tmp_path / "model.keras")
    loaded.run_eagerly = True
    assert_same(trained(loaded).weights, trained(source).weights, 0)


@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")
def test_keras_2_model_with_a_rule_resumes_from_hdf5(tmp_path):
    @rule(slots={"m": 0})
    def heavy_ball(var, grad, m, *, learning_rate=0.1, beta=0.5, signs=(1, 1)):
        return var - learning_rate * signs[0] * m, beta * m + grad

    source = trained(model_with(tf_keras, heavy_ball.keras2(beta=0.25)))
    source.save(str(tmp_path / "model.h5"))
    loaded = tf_keras.models.load_model(str(tmp_path / "model.h5"))
    loaded.run_eagerly = True
    assert_same(trained(loaded).weights, trained(source).weights, 0)
