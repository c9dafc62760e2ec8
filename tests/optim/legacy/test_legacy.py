"""tf_ops.legacy against tf_keras's own optimizers, and Addons' classes against NumPy."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support import cases
from support.keras_training import assert_same, make_data
from support.processes import python
from support.reference import MANY_STEPS, assert_rounded
from support.v1_training import STEPS, ids_of, initial_values, loss_of, train_in_numpy

from tf_ops import legacy, train

stock = tf_keras.optimizers.legacy
TWINS = [name for name in legacy.__all__ if hasattr(stock, name)]
CLASSES = [name for name in legacy.__all__ if name[0].isupper()]
CLOSE = MANY_STEPS[tf.float32]
MODES = {
    "eager": lambda function: function,
    "function": tf.function(autograph=False),
    "xla": tf.function(autograph=False, jit_compile=True),
}


def make(name, **arguments):
    cls = getattr(legacy, name)
    if "optimizer" in inspect.signature(cls).parameters:
        return cls(make("Adam", **arguments), 2)
    decays = "weight_decay" in inspect.signature(cls).parameters
    return cls(**({"weight_decay": 0.02} if decays else {}) | arguments)


class Loop:
    def __init__(self, optimizer, mode="eager", dtype="float32"):
        self.variables = [tf.Variable(v, name=k) for k, v in initial_values(dtype).items()]
        self.optimizer, used = optimizer, self.variables[:3]
        self.checkpoint = tf.train.Checkpoint(model=self.variables, optimizer=optimizer)

        def step(ids):
            optimizer.minimize(lambda: loss_of(self.variables, ids), used)

        self.step = MODES[mode](step)

    def train(self, steps=range(STEPS)):
        for step in steps:
            self.step(tf.constant(ids_of(step)))
        return self

    @property
    def state(self):
        return [*self.variables, *self.optimizer.variables()]


@pytest.mark.sampled(case=cases.each_class)
@pytest.mark.parametrize(
    ("dtype", "mode"), [*(("float32", mode) for mode in MODES), ("float64", "eager")]
)
@cases.every(cases.main("legacy", twins=True))
def test_custom_loop_equals_the_twin(case, dtype, mode):
    expected = Loop(case.make(stock=True), dtype=dtype).train().state
    ours = Loop(case.make(), mode, dtype).train()
    assert_same(ours.state, expected, MANY_STEPS[tf.as_dtype(dtype)])


def halve(pairs):
    return [(tf.convert_to_tensor(grad) / 2, var) for grad, var in pairs]


@pytest.mark.parametrize(
    "arguments",
    [
        {"clipnorm": 0.5},
        {"global_clipnorm": 0.5},
        {"clipvalue": 0.1},
        {"clipvalue": 0.1, "clipnorm": 0.2},
        {"decay": 0.1},
        {"gradient_transformers": [halve]},
        {"learning_rate": tf_keras.optimizers.schedules.CosineDecay(0.1, 10)},
        {"learning_rate": lambda: 0.03},
    ],
    ids=lambda arguments: "+".join(arguments),
)
@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_options_equal_the_twin(name, arguments):
    ours, theirs = (Loop(getattr(m, name)(**arguments)).train().state for m in (legacy, stock))
    assert_same(ours, theirs, CLOSE)


EXCLUDE = {"exclude_from_weight_decay": ["bias:0"]}


@pytest.mark.sampled(case=cases.each_class)
@cases.every(
    [
        *cases.main("legacy", twins=False),
        cases.Case(
            "legacy", "AdamW", {"weight_decay": 0.02, "exclude_from_weight_decay": ["bias"]}
        ),
    ]
)
@pytest.mark.parametrize("mode", MODES)
def test_addons_class_equals_numpy(case, mode):
    expected = train_in_numpy(case.reference())
    assert_same(Loop(case.make(), mode).train().variables, expected.values(), CLOSE)


def test_decay_var_list_and_a_schedule_of_decay():
    a, b = tf.Variable(1.0), tf.Variable(1.0)
    schedule = tf_keras.optimizers.schedules.PiecewiseConstantDecay([0], [0.5, 0.75])
    optimizer = legacy.SGDW.from_config(legacy.SGDW(schedule, 0.0).get_config())
    optimizer.minimize(lambda: a + b, [a, b], decay_var_list=[a])
    assert (a.numpy(), b.numpy()) == (0.5, 1)
    optimizer.apply_gradients([(1.0, a), (1.0, b)])
    assert (a.numpy(), b.numpy()) == (0.125, 0.25)


def make_model(optimizer, **compile_arguments):
    tf_keras.utils.set_random_seed(0)
    layers = tf_keras.layers
    model = tf_keras.Sequential(
        [
            tf_keras.Input([3], dtype="int32"),
            layers.Embedding(50, 4, name="table"),
            layers.Flatten(),
            layers.Dense(8, "tanh", kernel_constraint="non_neg", name="hidden"),
            layers.Dense(2, name="head", dtype="float32"),
        ]
    )
    model.compile(optimizer, "mse", **compile_arguments)
    return model


def fit(model, **arguments):
    ids, targets = make_data()
    model.fit(ids % 20, targets, batch_size=8, shuffle=False, verbose=0, **arguments)
    return model


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", TWINS)
def test_fit_with_scheduler_and_clipping_equals_the_twin(name):
    def weights(module):
        scheduler = tf_keras.callbacks.LearningRateScheduler(lambda epoch: 0.05 / (1 + epoch))
        model = make_model(getattr(module, name)(global_clipnorm=0.5))
        return fit(model, epochs=2, callbacks=[scheduler]).weights

    assert_same(weights(legacy), weights(stock), CLOSE)


def test_loss_scale_optimizer_equals_the_twin_and_skips_what_overflows():
    def trained(module):
        tf_keras.mixed_precision.set_global_policy("mixed_float16")
        try:
            wrapper = tf_keras.mixed_precision.LossScaleOptimizer
            return fit(make_model(wrapper(module.SGD(0.05, 0.9, clipnorm=1), initial_scale=2**19)))
        finally:
            tf_keras.mixed_precision.set_global_policy("float32")

    ours, theirs = trained(legacy), trained(stock)
    assert 2**13 < ours.optimizer.loss_scale == theirs.optimizer.loss_scale < 2**19
    # Weights that differ in their last float32 bit may round to different float16 values.
    assert_same(ours.weights, theirs.weights, 2.0**-10)


def test_v1_classes_work_in_compile():
    ours, theirs = (fit(make_model(m.AdagradOptimizer(0.1))) for m in (train, tf.compat.v1.train))
    assert_same(ours.weights, theirs.weights, CLOSE)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", TWINS)
def test_checkpoints_go_both_ways_with_stock(name, tmp_path):
    for first, second in ((stock, legacy), (legacy, stock)):
        before, after = (Loop(getattr(module, name)(0.05)) for module in (first, second))
        status = after.checkpoint.read(before.train(range(3)).checkpoint.write(f"{tmp_path}/c"))
        assert_same(after.train([3]).variables, before.train([3]).variables, CLOSE)
        status.assert_consumed()


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("name", "file"), [*((name, "model.h5") for name in CLASSES), ("AdamW", "saved_model")]
)
def test_saved_model_resumes_exactly(name, file, tmp_path):
    model = fit(make_model(make(name, clipnorm=1.0)))
    model.save(tmp_path / file)
    loaded = tf_keras.models.load_model(tmp_path / file)
    assert type(loaded.optimizer) is getattr(legacy, name)
    if file == "saved_model":  # From this format, Keras 2 loads no optimizer's slots by itself.
        loaded.load_weights(tmp_path / file)
    assert_same(fit(loaded).weights, fit(model).weights, 0)


@pytest.mark.parametrize("name", CLASSES)
def test_16_bit_weights_train_with_float32_state(name):
    half, full = (tf.Variable([1, 1], dtype=dtype) for dtype in (tf.float16, tf.float32))
    for var in (half, full):
        optimizer = make(name, learning_rate=0.01)
        optimizer.apply_gradients([(tf.constant([0, 2**-10], var.dtype), var)])
        assert {state.dtype for state in optimizer.variables()} <= {tf.int64, tf.float32}
    assert_rounded(half.numpy(), full)


def count_updates(optimizer, variables):
    pairs = [(tf.ones_like(var), var) for var in variables]

    @tf.function(autograph=False)
    def step():
        optimizer.apply_gradients(pairs)

    ops = step.get_concrete_function().graph.get_operations()
    return sum("Apply" in op.type for op in ops), sum(op.type.startswith("TfOps>") for op in ops)


@pytest.mark.cpu_kernels
def test_one_op_updates_all_variables_unless_a_hook_is_replaced():
    seen = []

    class Logged(legacy.Adam):
        def _resource_apply_sparse(self, grad, var, indices):
            seen.append(indices.numpy())
            return super()._resource_apply_sparse(grad, var, indices)

    variables = [tf.Variable([1.0]) for _ in range(3)]
    assert count_updates(legacy.Adam(), variables) == (1, 1)
    assert count_updates(Logged(), variables) == (3, 3)
    expected = Loop(stock.Adam(clipnorm=0.5)).train().state
    assert_same(Loop(Logged(clipnorm=0.5)).train().state, expected, CLOSE)
    assert [len(ids) for ids in seen] == [len(np.unique(ids_of(step))) for step in range(STEPS)]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", ["Nadam", "AdamW", "LAMB", "RectifiedAdam"])
def test_two_replicas_equal_one_device(name, strategy):
    arguments = {"learning_rate": 0.05, "clipnorm": 0.5} | (EXCLUDE if "A" in name[:2] else {})
    with strategy.scope():
        model = make_model(make(name, **arguments))
    assert_same(fit(model).weights, fit(make_model(make(name, **arguments))).weights, CLOSE)
    for weight in model.weights:
        for copy in getattr(weight, "values", ()):
            np.testing.assert_array_equal(copy, weight)


@pytest.mark.parametrize("wrapper", [legacy.Lookahead, legacy.SWA])
def test_wrapper_that_clips_sums_the_replicas_gradients_once(wrapper, mirrored):
    with mirrored.scope():
        var, optimizer = tf.Variable(0.0), wrapper(legacy.SGD(1.0), clipvalue=1.5)
    mirrored.run(lambda: optimizer.apply_gradients([(tf.ones([]), var)]))
    assert var.numpy() == -1.5


def test_constraint_with_a_sparse_gradient_is_refused_before_any_write():
    plain, table = tf.Variable([1.0]), tf.Variable([1.0], constraint=tf.abs)
    with pytest.raises(RuntimeError, match="its gradient must be dense"):
        legacy.SGD().apply_gradients([([1.0], plain), (tf.IndexedSlices([1.0], [0]), table)])
    assert plain.numpy() == 1


def test_without_tf_keras_the_import_says_what_to_install():
    script = (
        "import sys, tf_ops; assert 'tf_keras' not in sys.modules; sys.modules['tf_keras'] = None;"
        "import tf_ops.legacy"
    )
    assert 'Run: pip install "tf_keras==2.' in python("-c", script, check=False).stderr
