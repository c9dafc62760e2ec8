"""Settings for some of an optimizer's variables."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.custom_rules import my_adamax
from support.keras_training import CLASSES, Run, assert_same, fit, gradients, make_model, state_of
from support.reference import MANY_STEPS, assert_close, wide

from tf_ops import optimizers
from tf_ops.optimizers import Group

CLOSE = MANY_STEPS[tf.float32]
EVERY = {**CLASSES, "rule": my_adamax.keras}
pytestmark = pytest.mark.filterwarnings("ignore:.*is dense", "ignore:Gradients do not exist")


@pytest.mark.parametrize("name", EVERY)
def test_multipliers_equal_an_optimizer_with_those_settings(name):
    def run(rate, decay, **options):
        own = {"base_lr": 0.125} if name == "AdaBound" else {}
        own |= {"adam_weight_decay": decay} if name == "Muon" else {}
        return (
            Run(EVERY[name](learning_rate=rate, weight_decay=decay, **own, **options))
            .train(range(3))
            .variables
        )

    groups = [Group("kernel|gain", 0.25, 2), Group("embed|kernel", decay_multiplier=0)]
    ours = run(0.125, 0.25, groups=groups)
    usual, slow, kept = run(0.125, 0.25), run(0.125 / 4, 0.5), run(0.125, 0.0)
    assert_same(ours, [kept[0], slow[1], usual[2], usual[3], slow[4]], CLOSE)


@pytest.mark.parametrize("name", EVERY)
def test_l2_equals_the_regularizers_gradient(backend, name):
    if backend.xla and name not in ("AdamW", "RowwiseAdagrad", "Lamb", "rule"):
        pytest.skip("test_rules.py has the option with every rule under XLA")
    options = {"learning_rate": 0.125, "weight_decay": 0.25}
    groups = [Group("embed|kernel", l2=0.375, lazy=False)]
    ours = Run(EVERY[name](**options, groups=groups), compile=backend.compile).train(range(3))
    usual = Run(EVERY[name](**options))

    def regularized(step, grads):
        tables = zip(grads[:2], usual.variables, strict=False)
        return [tf.convert_to_tensor(grad) + 0.75 * var for grad, var in tables] + grads[2:]

    assert_same(ours.state, usual.train(range(3), regularized).state, CLOSE)


def test_l2_gives_the_weights_of_keras_with_a_regularizer():
    ours = make_model(optimizers.Adam(0.1, groups=[Group("table", l2=0.01)]))
    stock = make_model(keras.optimizers.Adam(0.1))
    stock.weights[0].regularizer = keras.regularizers.L2(0.01)
    assert_same(fit(ours).weights, fit(stock).weights, CLOSE)


def test_lazy_l2_follows_one_global_clip_and_leaves_other_rows():
    table, bias = keras.Variable(np.ones([3, 1]), name="table"), keras.Variable([0.0], name="bias")
    groups = [Group([table], l2=0.25, lazy="strict"), Group("bias", rate_multiplier=10)]
    optimizer = optimizers.SGD(1.0, momentum=0.5, global_clipnorm=1.0, groups=groups)
    for row in (0, 1):
        optimizer.apply(
            [tf.IndexedSlices(tf.constant([[3.0]]), tf.constant([row])), tf.constant([4.0])],
            [table, bias],
        )
    assert_close(table, [[-0.1], [-0.1], [1]], CLOSE)
    assert_close(bias, [-8 - 12], CLOSE)


def test_failed_step_changes_no_group():
    run = Run(optimizers.Adam(groups=[Group("kernel", 2), Group("embed", 3)]))
    before, grads = list(map(wide, run.state)), gradients(0)
    grads[0] = tf.IndexedSlices(tf.ones([1, 6]), tf.constant([11]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="11 is outside"):
        run.optimizer.apply(grads[::-1], run.variables[::-1])
    assert_same(run.state, before, 0)


@pytest.mark.filterwarnings("ignore:Skipping variable loading")  # Keras's, for an unbuilt one.
@pytest.mark.parametrize("steps_before", [0, 1])
def test_groups_of_patterns_layers_and_variables_are_saved(tmp_path, steps_before):
    model = make_model("sgd")
    groups = [
        Group([model.get_layer("hidden")], 0.5),
        Group([model.weights[-1]], 0),
        Group("table", l2=0.1, lazy=True),
    ]
    model.compile(optimizers.AdamW(0.1, groups=groups), "mse", jit_compile=False)
    bias = model.weights[-1].numpy()
    if steps_before:
        fit(model)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert_same(state_of(fit(loaded)), state_of(fit(model)), 0)
    np.testing.assert_array_equal(model.weights[-1], bias)


@pytest.mark.parametrize("is_built", [False, True])
def test_saved_group_never_spreads_to_a_layer_of_the_same_name(tmp_path, is_built):
    def tower(name):
        x = keras.Input([1])
        return keras.Model(x, keras.layers.Dense(1, name="same")(x), name=name)

    x, towers = keras.Input([1]), [tower("user"), tower("item")]
    model = keras.Model(x, towers[0](x) + towers[1](x))
    model.compile(optimizers.SGD(groups=[Group(towers[:1], 0)]), "mse", jit_compile=False)
    if is_built:
        model.optimizer.build(model.weights)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    loaded.train_on_batch(np.ones([2, 1]), np.full([2, 1], 9))
    moved = [np.any(a != b) for a, b in zip(loaded.get_weights(), model.get_weights(), strict=True)]
    assert moved == [False, False, True, True]


def test_layer_that_is_built_later_and_fuse():
    layer = keras.layers.Dense(1, kernel_initializer="ones", use_bias=False)
    optimizer = optimizers.fuse(keras.optimizers.SGD(1.0), groups=[Group([layer], 0.25)])
    optimizer = optimizers.fuse(optimizer, lazy=False)
    layer.build([None, 1])
    optimizer.apply([tf.ones([1, 1])], layer.weights)
    assert layer.kernel.numpy() == 0.75


@pytest.mark.parametrize(
    ("pattern", "words"), [("nothing", "no variable"), ("kernel", "only variables of earlier")]
)
def test_group_without_effect_warns(pattern, words):
    with pytest.warns(UserWarning, match=f"Group 1, of '{pattern}', matches {words}"):
        Run(optimizers.Adam(groups=[Group("k"), Group(pattern)]))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Group("("), "no regular expression"),
        (lambda: Group(["kernel"]), "must be a pattern, or variables or layers"),
        (lambda: Group("a", float("nan")), "`rate_multiplier` must be a finite"),
        (lambda: Group("a", l2=-1), "`l2` must be finite, and zero or positive"),
        (lambda: Group("a", lazy="False"), "`lazy` must be False, True or"),
        (lambda: optimizers.Adam(groups=["a"]), "must hold"),
        (lambda: optimizers.Lamb(groups=[Group("a", lazy=True)]), "has no `lazy=True`"),
        (lambda: optimizers.Adam(use_ema=True, groups=[Group("a", lazy=True)]), "`use_ema`"),
        (lambda: optimizers.Ftrl(groups=[Group("a", 0)]), "divides by its rate"),
    ],
)
def test_refusals(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


@pytest.mark.parametrize("make", [optimizers.Adagrad, optimizers.RowwiseAdagrad, optimizers.SGD])
def test_l2_alone_reaches_the_rows_without_a_gradient(make):
    ours = Run(make(0.125, groups=[Group("embed", l2=0.375)])).train(range(3))
    usual = Run(make(0.125))

    def regularized(step, grads):
        return [tf.convert_to_tensor(grads[0]) + 0.75 * usual.variables[0], *grads[1:]]

    assert_same(ours.state, usual.train(range(3), regularized).state, CLOSE)
