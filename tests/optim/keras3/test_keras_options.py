"""Where the Keras optimizers go beyond stock, or put it right."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import cases, training
from support import numpy_optimizers as ref
from support.keras_training import (
    CLASSES,
    SHAPES,
    Run,
    assert_same,
    fit,
    gradients,
    make_data,
    make_model,
    make_variables,
)
from support.processes import address
from support.reference import MANY_STEPS, ONE_STEP, assert_close, wide
from support.training import Training

from tf_ops import optimizers

WHOLE = ["ScheduleFreeAdamW", "Lamb", "LAMB", "Adafactor", "Muon", "Prodigy"]
WITH_NORMS = ["LARS", "NovoGrad", "StableAdamW"]
ELEMENTWISE = [name for name in CLASSES if name not in WHOLE + WITH_NORMS]


def step_on_four_repeats(optimizer):
    table = keras.Variable(np.ones([3, 1], "float32"))
    optimizer.apply([tf.IndexedSlices(tf.ones([4, 1]), tf.constant([1, 1, 1, 1]))], [table])
    return table.numpy()[:, 0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Adagrad", 0.900311), ("RMSprop", 0.683772), ("Adam", 0.900001), ("Ftrl", 0.8215)],
)
def test_repeats_are_summed_first(name, expected):
    assert step_on_four_repeats(CLASSES[name](0.1))[1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("clip", ["clipnorm", "global_clipnorm", "clipvalue"])
def test_clipping_acts_on_the_sum(clip):
    np.testing.assert_array_equal(
        step_on_four_repeats(optimizers.SGD(1.0, **{clip: 1.0})), [1, 0, 1]
    )


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_lazy_changes_only_named_rows_and_those_as_usual(name):
    lazy = Run(CLASSES[name](0.1, weight_decay=0.5, lazy="strict"))
    usual = Run(CLASSES[name](0.1, weight_decay=0.5, lazy=False))
    before = [wide(v) for v in lazy.state]
    named = ref.rows_of(gradients(0)[0], SHAPES["embeddings"])
    for ours, dense, old in zip(lazy.train([0]).state, usual.train([0]).state, before, strict=True):
        expected = np.where(named, wide(dense), old) if old.shape == SHAPES["embeddings"] else dense
        assert_close(ours, expected, ONE_STEP[tf.float32], ours.path)


@pytest.mark.parametrize("name", WITH_NORMS)
def test_lazy_norms_are_those_of_the_rows_in_use(name, random):
    start, rows = np.float32(random.normal(size=(9, 4))), [2, 5, 7]
    table, part = keras.Variable(start), keras.Variable(start[rows])
    lazy, usual = (CLASSES[name](0.1, weight_decay=0.5, lazy=each) for each in ("strict", False))
    for scale in (1, 1, 30):  # The spike makes StableAdamW shorten its step.
        grad = tf.constant(scale * random.normal(size=(3, 4)), tf.float32)
        lazy.apply([tf.IndexedSlices(grad, tf.constant(rows))], [table])
        usual.apply([grad], [part])
    start[rows] = part.numpy()
    assert_close(table, start, ONE_STEP[tf.float32])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Adam", {"use_ema": True}),
        *((n, {}) for n in WHOLE),
    ],
)
def test_lazy_is_refused_where_it_cannot_hold(name, options):
    with pytest.raises(ValueError, match="lazy=True"):
        CLASSES[name](lazy=True, **options)


def test_lazy_warns_once_of_a_dense_table_gradient():
    table = keras.layers.Embedding(50, 2, embeddings_regularizer="l2")
    model = keras.Sequential([table, keras.layers.GlobalAveragePooling1D()])
    model.compile(optimizers.Adam(lazy=True), "mse", run_eagerly=True)
    with pytest.warns(UserWarning, match="is dense.*`weight_decay` with `lazy=True`") as caught:
        fit(model)
    assert sum("is dense" in str(warning.message) for warning in caught) == 1


def decayed_paths(model):
    before = [weight.numpy() for weight in model.weights]
    model.optimizer.apply([tf.zeros_like(w) for w in before], model.weights)
    pairs = zip(model.weights, before, strict=True)
    return {"/".join(w.path.split("/")[-2:]) for w, old in pairs if not np.array_equal(w, old)}


def model_of_ones(optimizer):
    model = make_model(optimizer)
    model.set_weights([np.ones(weight.shape) for weight in model.weights])
    return model


def test_exclusions_match_names_then_paths_and_survive_saving(tmp_path):
    model = model_of_ones(optimizers.AdamW(0.1, weight_decay=0.5))
    model.optimizer.exclude_from_weight_decay([model.layers[-1].kernel], ["layer_norm", "bias"])
    assert decayed_paths(model) == {"table/embeddings", "hidden/kernel"}
    model.save(tmp_path / "model.keras")
    assert decayed_paths(keras.saving.load_model(tmp_path / "model.keras")) == {
        "table/embeddings",
        "hidden/kernel",
    }


def test_excluded_variable_stays_excluded_through_two_saves(tmp_path):
    model = model_of_ones(optimizers.AdamW(0.1, weight_decay=0.5))
    model.optimizer.exclude_from_weight_decay(model.weights[1:])
    assert decayed_paths(model) == {"table/embeddings"}
    for _ in range(2):
        model.save(tmp_path / "model.keras")
        model = keras.saving.load_model(tmp_path / "model.keras")
        assert decayed_paths(model) == {"table/embeddings"}


def test_exclusions_after_the_build_are_refused():
    with pytest.raises(ValueError, match="before the optimizer is built"):
        Run(optimizers.AdamW()).optimizer.exclude_from_weight_decay(var_names=["bias"])


def test_exclusion_that_matches_nothing_warns():
    optimizer = optimizers.AdamW()
    optimizer.exclude_from_weight_decay(var_names=["LayerNorm"])
    with pytest.warns(UserWarning, match="'LayerNorm' matches no variable"):
        optimizer.build(make_variables())


@pytest.mark.filterwarnings("error:The pattern")
def test_usual_exclusions_do_not_warn_where_they_have_nothing_to_match(tmp_path):
    def optimizer():
        made = optimizers.AdamW()
        made.exclude_from_weight_decay(var_names=["bias", "gamma", "beta", "layer_norm"])
        return made

    model = fit(make_model(optimizer()))
    model.save(tmp_path / "model.h5")
    keras.saving.load_model(tmp_path / "model.h5", {"mse": "mse", "AdamW": optimizers.AdamW})
    lora = optimizers.AdamW()
    lora.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    lora.build([keras.Variable([[1.0]], name="lora_kernel_a")])


def test_weight_decay_may_be_a_schedule_and_is_saved(tmp_path):
    schedule = keras.optimizers.schedules.PiecewiseConstantDecay([0], [0.5, 0.25])
    model = model_of_ones(optimizers.SGD(1.0, weight_decay=schedule))
    decayed_paths(model)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    decayed_paths(loaded)
    assert np.all(loaded.weights[0].numpy() == 0.5 * 0.75)


def test_float16_weights_get_float32_slots():
    var, optimizer = (
        keras.Variable([1, 1], dtype="float16"),
        optimizers.Adam(0.01, stochastic_rounding=False),
    )
    optimizer.apply([tf.constant([0, 0.001], tf.float16)], [var])
    np.testing.assert_array_equal(var.numpy(), np.float16([1, 0.99]))  # Stock gives -1.5.


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", CLASSES)
def test_16_bit_weights_take_float32s_step_rounded_once(name, dtype):
    options = {} if name == "LazyAdam" else {"use_ema": True}
    options |= {"stochastic_rounding": False}
    half, full = Run(CLASSES[name](0.1, **options), dtype), Run(CLASSES[name](0.1, **options))
    dtypes = {"float32", "float64"} if name == "Prodigy" else {"float32"}  # For its estimate.
    assert {v.dtype for v in half.optimizer.variables if "float" in v.dtype} == dtypes
    for ours, theirs in zip(half.state, full.state, strict=True):
        theirs.assign(tf.cast(ours.value, theirs.dtype))
    grads = gradients(0, dtype)
    half.apply(grads)
    full.apply([tf.cast(grad, "float32") for grad in grads])
    assert_same(half.variables, full.variables, ONE_STEP[tf.as_dtype(dtype)])


def test_constraints_follow_the_update_and_frozen_layers_stay():
    models = [make_model(module.Adam(0.1)) for module in (optimizers, keras.optimizers)]
    for model in models:
        model.get_layer("head").kernel.constraint = keras.constraints.NonNeg()
        model.get_layer("hidden").trainable = False
        frozen = model.get_layer("hidden").kernel.numpy()
        fit(model)
        np.testing.assert_array_equal(model.get_layer("hidden").kernel, frozen)
        assert model.get_layer("head").kernel.numpy().min() == 0
    assert_same(models[0].weights, models[1].weights, MANY_STEPS[tf.float32])


def test_subclass_with_its_own_update_step_is_honoured_and_warned():
    class Uphill(optimizers.AdaBound):
        def update_step(self, gradient, variable, learning_rate):
            super().update_step(-tf.convert_to_tensor(gradient), variable, learning_rate)

    with pytest.warns(UserWarning, match="overrides update_step"):
        ours = Run(Uphill()).train(range(3))
    negate = lambda step, grads: [-tf.convert_to_tensor(grad) for grad in grads]  # noqa: E731
    assert_same(
        ours.state, Run(optimizers.AdaBound()).train(range(3), negate).state, ONE_STEP[tf.float32]
    )


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: optimizers.Adam(lazy=True),
        optimizers.Adagrad,
        lambda: optimizers.AdamW(global_clipnorm=1.0, use_ema=True, gradient_accumulation_steps=2),
    ],
)
def test_no_step_copies_a_weight_or_a_slot(optimizer):
    model = fit(make_model(optimizer()))
    model.train_on_batch(*make_data(batches=1))  # `fit` ends by sharing the averages' buffers.
    variables = [v.value for v in [*model.weights, *model.optimizer.variables] if len(v.shape)]
    before = [address(variable) for variable in variables]
    for _ in range(30):
        model.train_on_batch(*make_data(batches=1))
        assert [address(variable) for variable in variables] == before


@pytest.mark.parametrize("optimizer", [lambda: optimizers.Adam(lazy=True), optimizers.Adagrad])
@pytest.mark.cpu_kernels
def test_whole_step_makes_no_tensor_of_the_tables_size(optimizer):
    model = fit(make_model(optimizer(), rows=1234))
    ids, targets = make_data(batches=1)
    graph = (
        tf.function(model.train_step)
        .get_concrete_function((tf.constant(ids), tf.constant(targets)))
        .graph
    )
    large = {
        op.type
        for op in graph.get_operations()
        for out in op.outputs
        if out.shape.rank and out.shape[0] == 1234
    }
    assert large == {"ReadVariableOp"}  # Which shares the table's buffer.
    (update,) = (op for op in graph.get_operations() if op.type.startswith("TfOps>"))
    assert update.get_attr("absent_rows") == b"skip"


@pytest.mark.sampled(case=cases.each_class)
@cases.every(cases.main("keras", twins=False))
def test_classes_without_a_twin_equal_numpy_from_their_config(backend, case):
    run, history = Training(case, compile=backend.compile), training.gradients(steps=12)
    run.optimizer = case.cls.from_config(run.optimizer.get_config())
    run.optimizer.build(run.variables)
    ours = [*map(wide, run.train(history).variables), *run.means]
    assert_same(ours, training.expected(case, history), MANY_STEPS[tf.float32])


def test_gradients_and_variables_must_pair_up():
    with pytest.raises(ValueError, match="1 gradients for 5 variables"):
        optimizers.SGD().apply([tf.ones([11, 6])], make_variables())
    with pytest.raises(ValueError, match="No gradients provided"):
        optimizers.SGD().apply([None], make_variables()[:1])


def test_options_may_be_variables():
    def run(wrap):
        optimizer = optimizers.LAMB(0.1, beta_1=wrap(0.5), weight_decay=wrap(0.25), use_ema=True)
        optimizer.ema_momentum = wrap(0.75)
        others = [optimizers.Adagrad(0.1, weight_decay=wrap(0.25)), optimizer]
        return [v for each in others for v in Run(each).train(range(2)).variables]

    assert_same(run(tf.Variable), run(float), 0)


def test_config_finds_excluded_variables_in_any_order_and_warns_if_they_are_gone():
    variables, optimizer = make_variables()[1:4], optimizers.SGD(1.0, weight_decay=0.5)
    optimizer.exclude_from_weight_decay(variables[:1], ["filters"])
    optimizer.build(variables)
    before = [wide(variable) for variable in variables]
    config, zeros = optimizer.get_config(), [tf.zeros_like(v) for v in variables]
    optimizers.SGD.from_config(config).apply(zeros[::-1], variables[::-1])
    assert_same(variables, [before[0], before[1] / 2, before[2]], 0)
    with pytest.warns(UserWarning, match="exclude the variables again"):
        optimizers.SGD.from_config(config).apply(zeros[1:], variables[1:])
    assert_same(variables, [before[0], before[1] / 4, before[2]], 0)


def test_fuse_keeps_patterns_apart_and_a_subclass_may_refuse_decay():
    stock = keras.optimizers.AdamW(0.1, weight_decay=0.5)
    stock.exclude_from_weight_decay(var_names=["bias", "(layer_norm|head)/"])
    assert decayed_paths(model_of_ones(optimizers.fuse(stock))) == {
        "table/embeddings",
        "hidden/kernel",
    }

    class OnlyTables(optimizers.AdamW):
        def _use_weight_decay(self, variable):
            return variable.shape[0] == 50

    assert decayed_paths(model_of_ones(OnlyTables(0.1, 0.5))) == {"table/embeddings"}


def test_autograph_converts_the_step(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")
    options = {"clipnorm": 1.0, "use_ema": True, "gradient_accumulation_steps": 2}
    for name in ("Muon", "Adafactor"):
        traced = Run(
            optimizers.LossScaleOptimizer(CLASSES[name](**options), 2.0), compile=tf.function
        )
        eager = Run(optimizers.LossScaleOptimizer(CLASSES[name](**options), 2.0))
        assert_same(
            traced.train(range(2)).state, eager.train(range(2)).state, MANY_STEPS[tf.float32]
        )
