"""`@tf_ops.rule`, and the kernel that interprets its programs."""

import inspect
import math
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support.custom_rules import my_adamax
from support.keras_training import Run, assert_same, fit, make_model, state_of
from support.processes import python
from support.reference import MANY_STEPS, ONE_STEP, assert_close, sample
from support.v1_training import MODES, STEPS, trainer

import tf_ops
from tf_ops import optimizers, raw_ops, train
from tf_ops.python.runtime import devices

CLOSE = MANY_STEPS[tf.float32]
SCHEDULE = keras.optimizers.schedules.CosineDecay(0.05, 10)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lazy": True, "weight_decay": 0.1},
        {
            "global_clipnorm": 1.0,
            "weight_decay": 0.1,
            "use_ema": True,
            "ema_overwrite_frequency": 3,
        },
        {"clipvalue": 0.5, "gradient_accumulation_steps": 2, "learning_rate": SCHEDULE},
    ],
    ids=lambda options: "+".join(options),
)
def test_example_equals_built_in_adamax(backend, options):
    def weights(cls):
        optimizer = cls(**{"learning_rate": 0.05} | options)
        return Run(optimizer, compile=backend.compile).train(range(8)).variables

    assert_same(weights(my_adamax.keras), weights(optimizers.Adamax), CLOSE)


@pytest.mark.parametrize("mode", [*MODES, "xla"])
def test_example_equals_built_in_adamax_in_v1(mode):
    ours = trainer(mode, my_adamax.v1, {"learning_rate": 0.05, "epsilon": 1e-8, "lazy": True})
    expected = trainer(mode, train.AdaMaxOptimizer, {"learning_rate": 0.05}).train(range(STEPS))
    for name, value in ours.train(range(STEPS)).items():
        assert_close(value, expected[name.replace("/u", "/v")], CLOSE, name)


def test_fit_on_two_replicas_equals_one_device(mirrored):
    with mirrored.scope():
        model = make_model(my_adamax.keras(0.05, global_clipnorm=1.0))
    expected = fit(make_model(optimizers.Adamax(0.05, global_clipnorm=1.0)))
    assert_same(fit(model).weights, expected.weights, CLOSE)


def test_saved_model_resumes_in_a_process_that_defines_the_rule(tmp_path):
    model = fit(make_model(my_adamax.keras(SCHEDULE, beta_1=0.8, clipnorm=1.0)))
    model.save(tmp_path / "model.keras")
    script = (
        "import keras, numpy as np, support.custom_rules, support.keras_training as k;"
        "model = k.fit(keras.saving.load_model('model.keras'));"
        "np.savez('out', *(v.numpy() for v in k.state_of(model)))"
    )
    python("-c", script, cwd=tmp_path)
    assert_same(np.load(tmp_path / "out.npz").values(), state_of(fit(model)), 0)


# Each keeps values near 1, so that one tolerance serves any nesting of them.
UNARY = [
    lambda a: tf.sqrt(tf.abs(a) + 0.3),
    lambda a: tf.math.rsqrt(tf.square(a) + 1),
    lambda a: tf.exp(-(a**2)),
    lambda a: tf.math.log(1.5 + tf.tanh(a)),
    lambda a: tf.sigmoid(a) - tf.nn.relu(a),
    lambda a: tf.clip_by_value(a, -0.7, 0.4) + tf.ones_like(a) - tf.zeros_like(a),
    lambda a: tf.tanh(a) ** 3 + tf.math.reciprocal(2 + tf.abs(a)),
]
BINARY = [
    lambda a, b: (a + b) / 3,
    lambda a, b: a - tf.tanh(b) * a,
    lambda a, b: tf.maximum(a, b) - tf.minimum(a, b * 0.123456789012),
    lambda a, b: (tf.abs(a) + 0.5) ** tf.tanh(b),
    lambda a, b: tf.tanh(tf.math.squared_difference(a, b)),
]
# These jump, so they get inputs, on which both sides must agree to the bit.
JUMPS = [
    lambda a, b, c: tf.where((a > b) | (a <= -0.5), c, -c),
    lambda a, b, c: tf.where((a >= 0.2) & ~(b < 0) & (a != b), c, a),
    lambda a, b, c: tf.sign(a) * c + tf.cast(a == b, c.dtype),
    lambda a, b, c: tf.math.divide_no_nan(c, tf.sign(tf.nn.relu(a))),
]


def expression(random, depth):
    """A function of the list of inputs."""
    first, second = random.integers(0, 6, 2)
    if depth == 0:
        return lambda x: x[first]
    functions = (UNARY, BINARY, JUMPS)[random.integers(3)]
    f, a, b = (
        functions[random.integers(len(functions))],
        expression(random, depth - 1),
        expression(random, random.integers(depth)),
    )
    if functions is JUMPS:
        return lambda x: f(x[first], x[second], a(x))
    return (lambda x: f(a(x))) if functions is UNARY else (lambda x: f(a(x), b(x)))


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(16))
def test_random_expressions_agree_with_tensorflow(backend, seed):
    random, dtype = np.random.default_rng(seed), (tf.float32, tf.float64)[seed % 2]
    results = [expression(random, depth) for depth in random.permutation([5, 3, 0])]

    @tf_ops.rule(slots={"p": 0.25, "q": -1})
    def mixed(var, grad, p, q, *, step, alpha=0.375):
        return [result([var, grad, p, q, alpha, step]) for result in results]

    shape = [(), (7,), (3, 129), (70_001,)][seed // 2 % 4]
    var, optimizer = tf.Variable(sample(shape, random, dtype)), mixed.keras()
    optimizer.build([var])
    apply = backend.compile(lambda grad: optimizer.apply([grad], [var]))
    for step in (1, 2):
        state, grad = [var, *optimizer.variables[2:]], sample(shape, random, dtype)
        before = [tf.convert_to_tensor(each) for each in state]
        scalars = {"step": tf.constant(step, dtype), "alpha": tf.constant(0.375, dtype)}
        expected = mixed(before[0], grad, *before[1:], **scalars)
        apply(grad)
        for actual, wanted in zip(state, expected, strict=True):
            wanted = np.broadcast_to(wanted, shape)
            assert_close(np.append(actual, 1), np.append(wanted, 1), ONE_STEP[dtype])


def test_moving_averages_round_each_product_and_read_the_old_values(random):
    @tf_ops.rule(slots={"a": "var", "b": "var", "zero": 1.0})
    def mixing(var, grad, a, b, zero, *, p=0.3, q=1.7):
        late, shared = p * a, q * grad  # `late` is added only after `a` was replaced.
        a = p * a - shared
        return var - shared * p, a, b * q - late, p * grad - p * tf.sign(grad) * tf.abs(grad)

    start, grad = np.float32(random.normal(size=(2, 1000)))
    var, optimizer, (p, q) = tf.Variable(start), mixing.v1(), np.float32([0.3, 1.7])
    optimizer.apply_gradients([(tf.constant(grad), var)])
    np.testing.assert_array_equal(var, start - q * grad * p)
    np.testing.assert_array_equal(optimizer.get_slot(var, "a"), p * start - q * grad)
    np.testing.assert_array_equal(optimizer.get_slot(var, "b"), start * q - p * start)
    np.testing.assert_array_equal(optimizer.get_slot(var, "zero"), 0)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, y, p, q, sqrt: sqrt(p * abs(x)) + q,
        lambda x, y, p, q, sqrt: q + sqrt(abs(x)),
        lambda x, y, p, q, sqrt: p * x / (y * q) + p,
        lambda x, y, p, q, sqrt: p / (q * y),
        lambda x, y, p, q, sqrt: p * y - q * x + p + q,
        lambda x, y, p, q, sqrt: q - p * x,
        lambda x, y, p, q, sqrt: (root := sqrt(p * abs(x))) * (root + q),
        lambda x, y, p, q, sqrt: (scaled := p * y) / scaled + x,
        lambda x, y, p, q, sqrt: p * x + q * x,  # -0 stays -0.
        lambda x, y, p, q, sqrt: p * x / y,
    ],
)
def test_joined_instructions_give_the_bits_of_separate_ones(formula, random):
    @tf_ops.rule(slots={"result": 1.0})
    def joining(var, grad, result, *, p=0.3, q=1.7):
        return var, formula(var, grad, p, q, tf.sqrt)

    start, grad = random.normal(size=(2, 1000))
    start[::7] = -0.0
    var, optimizer = tf.Variable(start), joining.v1(p=0.375, q=1.625)
    optimizer.apply_gradients([(tf.constant(grad), var)])
    result, wanted = optimizer.get_slot(var, "result"), formula(start, grad, 0.375, 1.625, np.sqrt)
    np.testing.assert_array_equal(result.numpy().view(np.int64), wanted.view(np.int64))


def test_a_joined_result_spares_values_that_are_still_needed(random):
    @tf_ops.rule(slots={"a": "var", "b": 0.0, "c": 0.0, "d": 0.0})
    def joining(var, grad, a, b, c, d, *, p=0.3, q=1.7):
        quotient, late, average = a / grad, a * grad, p * var + q * grad
        return var, quotient + q, late, average, average + tf.reduce_max(grad)

    start, grad = np.float32(random.normal(size=(2, 1000)))
    var, optimizer, (p, q) = tf.Variable(start), joining.v1(), np.float32([0.3, 1.7])
    optimizer.apply_gradients([(tf.constant(grad), var)])
    average = p * start + q * grad
    wanted = [start / grad + q, start * grad, average, average + max(grad)]
    np.testing.assert_array_equal([optimizer.get_slot(var, name) for name in "abcd"], wanted)


def test_a_ref_variable_may_be_its_own_gradient():
    @tf_ops.rule(slots={"total": 1.0, "last": 0.0})
    def remembering(var, grad, total, last):
        return var - 0.5 * grad, total + grad, grad

    start = np.arange(1000, dtype=np.float32)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        var, optimizer = tf.compat.v1.Variable(start, use_resource=False), remembering.v1()
        step = optimizer.apply_gradients([(var.value(), var)])
        session.run(tf.compat.v1.global_variables_initializer())
        session.run(step)
        state = session.run([var, *(optimizer.get_slot(var, name) for name in ("total", "last"))])
    np.testing.assert_array_equal(state, [start / 2, start + 1, start])


def test_flags_float32_helpers_and_names_that_keras_also_has():
    half = tf.constant(0.5)

    @tf_ops.rule
    def signum(var, grad, *, learning_rate, weight_decay=0.25, flip=False):
        direction = tf.where(grad > 0, 1.0, -1.0) * half
        return var * (1 - weight_decay) - learning_rate * (-direction if flip else direction)

    for make in (signum.keras, signum.v1):
        for flip, expected in ((False, 2), (True, 4)):
            var = tf.Variable([4.0])
            make(2, flip=flip).apply_gradients([(tf.constant([3.0]), var)])
            assert var.numpy() == expected
        with pytest.raises(TypeError, match="needs the argument `learning_rate`"):
            make()
    config = signum.keras(1.0, weight_decay=SCHEDULE, flip=True).get_config()
    assert signum.keras.from_config(config).get_config() == config


def test_arguments_without_defaults_tuples_and_the_dtype():
    @tf_ops.rule(slots={"average": 1.0})
    def picky(var, grad, average, *, nesterov, clip=None, betas=(0.5, 0.25), learning_rate=1.0):
        tiny = np.finfo(var.dtype.as_numpy_dtype).tiny
        grad = tf.clip_by_value(grad / (abs(grad) + tiny), -clip, clip)
        return var - learning_rate * (betas[0] if nesterov else betas[1]) * grad, average

    var = tf.Variable([0.0, 0.0])
    optimizer = picky.keras(np.float32(2), nesterov=np.True_, clip=1.0, use_ema=True)
    optimizer.clip = 0.25
    optimizer.apply([tf.constant([0.0, 3.0])], [var])
    np.testing.assert_array_equal(var, [0, -0.25])


def test_decay_that_would_not_mean_what_it_says_is_refused():
    with pytest.raises(TypeError, match="has no argument `learning_rate`"):
        tf_ops.rule(lambda var, grad, *, lr=0.1: var - lr * grad).keras(weight_decay=0.1)
    own = tf_ops.rule(lambda var, grad, *, weight_decay=0.1: var - weight_decay * var).keras()
    with pytest.raises(ValueError, match="the rule's own"):
        own.exclude_from_weight_decay(var_names=["bias"])


@pytest.mark.parametrize("name", ["weight_decay", "clipnorm", "clipvalue", "global_clipnorm"])
def test_argument_named_like_an_option_can_be_set(name):
    rule = tf_ops.rule(eval(f"lambda var, grad, *, {name}=0.5: var - 0.5 * (grad + {name} * var)"))
    var, optimizer = tf.Variable([1.0]), rule.keras()
    setattr(optimizer, name, 0.0)
    optimizer.apply([tf.zeros([1])], [var])
    assert var.numpy() == 1
    setattr(optimizer, name, 0.25)
    optimizer = rule.keras.from_config(optimizer.get_config())
    optimizer.apply([tf.ones([1])], [var])  # Keras neither clips nor decays.
    assert (var.numpy(), getattr(optimizer, name)) == (0.375, 0.25)


@pytest.mark.parametrize("name", ["lazy", "use_ema", "use_locking", "ema_momentum", "iterations"])
def test_other_names_of_the_front_ends_reach_the_rule_or_are_refused(name):
    rule = tf_ops.rule(eval(f"lambda var, grad, *, {name}=0.5: var - {name} * grad"))
    for make in (rule.keras, rule.v1):
        var = tf.Variable([1.0])
        make(**{name: 0.25}).apply_gradients([(tf.ones([1]), var)])
        assert var.numpy() == 0.75
    if name != "use_locking":
        with pytest.raises(ValueError, match=f"`{name}` is Keras's, not the argument of the rule"):
            setattr(rule.keras(), name, 0.125)


def test_names_that_a_wrapper_or_a_config_needs_are_refused_there():
    with pytest.raises(TypeError, match="has weight decay of its own"):
        rule = tf_ops.rule(lambda var, grad, *, weight_decay=0.5: var - weight_decay * var)
        train.extend_with_decoupled_weight_decay(rule.v1)
    with pytest.raises(ValueError, match="its own key `exclusions`"):
        tf_ops.rule(lambda var, grad, *, exclusions=0.5: var - exclusions).keras().get_config()


def test_rate_under_another_name_cannot_be_scheduled():
    model = make_model(tf_ops.rule(lambda var, grad, *, lr=0.1: var - lr * grad).keras())
    with pytest.raises(ValueError, match="no argument `learning_rate`, so setting `learning_rate`"):
        fit(model, callbacks=[keras.callbacks.LearningRateScheduler(lambda epoch: 0.5)])
    assert not hasattr(model.optimizer.learning_rate, "assign")
    model.optimizer = my_adamax.keras()
    fit(model, callbacks=[keras.callbacks.LearningRateScheduler(lambda epoch: 0.5)])
    assert model.optimizer.learning_rate.numpy() == 0.5


def test_variable_as_a_hyperparameter_does_not_disturb_saving(tmp_path):
    model = fit(make_model(my_adamax.keras(beta_1=keras.Variable(0.5))))
    model.save(tmp_path / "model.keras")
    assert_same(state_of(keras.saving.load_model(tmp_path / "model.keras")), state_of(model), 0)
    assert pickle.loads(pickle.dumps(my_adamax.keras(beta_1=0.5))).beta_1 == 0.5


def test_function_is_traced_once_and_terms_stay_out_of_the_loop():
    calls = []

    @tf_ops.rule
    def counted(var, grad, *, step, learning_rate=0.5):
        calls.append(None)
        return var - learning_rate / (1 - 0.999**step) * grad

    var, optimizer = tf.Variable([0.0]), counted.keras()
    optimizer.apply([tf.constant([1.0])], [var])
    assert var.numpy() == -500  # In float32, 1 - 0.999 would make it -500.006.
    optimizer.apply([tf.constant([1.0])], [var])
    assert len(calls) == 1


def test_on_a_gpu_it_runs_through_xla(monkeypatch):
    """The CPU stands in for the GPU here. Only XLA lets the index 7 pass."""
    monkeypatch.setattr(devices, "is_gpu", lambda device: True)
    var = tf.Variable([1.0])
    my_adamax.keras(0.5).apply([tf.IndexedSlices(tf.ones([2]), tf.constant([0, 7]))], [var])
    assert_close(var, [0.5], ONE_STEP[tf.float32])


STATE = tf.Variable(1.0)


def sums(var, grad):
    norm = tf.reduce_sum(grad, axis=0)  # This line.
    return var - grad / norm


def branches(var, grad):
    if grad > 0:  # This line.
        return var - grad
    return var


def returns_two(var, grad):
    var -= grad
    return var, grad  # This line.


def measures(var, grad):
    size = tf.shape(var)[0]  # This line.
    return var - grad / tf.cast(size, var.dtype)


def reads(var, grad):
    rate = STATE * 2  # This line.
    return var - rate * grad


def draws(var, grad):
    noise = tf.random.normal([], dtype=var.dtype)  # This line.
    return var - noise


def looks_at_the_rank(var, grad):
    matrix = var.shape.rank == 2  # This line.
    return var - grad if matrix else var


def looks_at_the_name(var, grad):
    is_bias = "bias" in var.name  # This line.
    return var if is_bias else var - grad


def asks_for_the_path(var, grad):
    is_bias = "bias" in getattr(var, "path", "")  # This line.
    return var if is_bias else var - grad


def looks_in_a_helper(var, grad):
    def is_matrix(x):
        return x.shape.rank == 2  # This line.

    return var - grad if is_matrix(var) else var


def uses_math(var, grad, *, step):
    rate = 1 / math.sqrt(step)  # This line.
    return var - rate * grad


def has_a_slot(var, grad, m):  # This line.
    return var, m


def too_long(var, grad):  # This line.
    for _ in range(300):
        var = tf.tanh(var)
    return var


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (sums, "axis|axes"),
        (branches, "Use `tf.where`"),
        (returns_two, "its 0 slots, not 2 values"),
        (measures, "Shape is not supported|shape"),
        (reads, "cannot read a variable"),
        (draws, "not supported|elementwise"),
        (looks_at_the_rank, "cannot look at a shape"),
        (looks_at_the_name, "cannot look at `name`"),
        (asks_for_the_path, "cannot look at `path`"),
        (looks_in_a_helper, "cannot look at `shape`"),
        (uses_math, "use TensorFlow's functions"),
        (has_a_slot, "arguments must be"),
        (too_long, "more than the 256 instructions"),
    ],
)
def test_error_names_the_line(function, words):
    lines, first = inspect.getsourcelines(function)
    line = first + next(i for i, text in enumerate(lines) if "This line" in text)
    with pytest.raises(ValueError, match=rf"test_custom_rules.py, line {line}: .*({words})"):
        tf_ops.rule(function)


def run_program(var, lines, hypers=()):
    raw_ops.ResourceApplyRule(
        var=[var.handle],
        slots=[],
        average=[],
        grad=[tf.ones_like(var)],
        indices=[],
        hypers=[1.0] * len(hypers),
        hyper_names=hypers,
        T=var.dtype,
        rule="mine",
        program=lines,
    )


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["var"], "must be the result"),
        (["var", "result 1"], "not defined before it"),
        (["var", "neg 1", "result 1"], "not defined before it"),
        (["var", "neg -1", "result 1"], "malformed number"),
        (["var", "add 0", "result 1"], "needs 2 operands"),
        (["var", "result 0 0"], "needs 1 operands"),
        (["var", "var", "result 0"], "only once"),
        (["var", "", "result 0"], "is empty"),
        (["var", "launch 0", "result 0"], "no known instruction"),
        (["constant 1x", "result 0"], "malformed number"),
        (["hyper decay", "result 0"], "repeats a name"),
        (["hyper a", "result 0"], 'needs the hyperparameter "a"'),
        ([*(f"slot s{i}" for i in range(7)), "result"], "the 6 slots"),
        ([*(f"hyper h{i}" for i in range(17)), "result 0"], "the 16 hyperparameters"),
        (["var", *(f"neg {i}" for i in range(255)), "result 0"], "the 256 instructions"),
        (
            ["var", "hyper a", *["neg 1"] * 33, *(f"add 0 {2 + i}" for i in range(33)), "result 0"],
            "the 32 terms",
        ),
    ],
)
def test_kernel_refuses_a_malformed_program(lines, words):
    var = tf.Variable([2.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match=words):
        run_program(var, lines)
    assert var.numpy() == 2


def test_longest_program_runs():
    var = tf.Variable(tf.zeros([300], tf.float64))
    run_program(var, ["var", "grad", *(f"add {i} 1" for i in range(1, 254)), "result 254"])
    np.testing.assert_array_equal(var, np.full(300, 254))


@tf_ops.rule
def _descend(var, grad, *, learning_rate=0.5):
    return var - learning_rate * grad


@tf_ops.rule(slots={"μ": 0.0, "_last": 0.0})
def abstieg_λ(var, grad, μ, _last, *, learning_rate=0.5, β=0.0):
    return var - learning_rate * (β * μ + grad), grad, μ


@pytest.mark.parametrize(
    "rule",
    [_descend, abstieg_λ, tf_ops.rule(lambda var, grad: var - 0.5 * grad)],
    ids=["private", "unicode", "lambda"],
)
def test_any_python_name_trains(rule):
    for framework, cls in ((keras, rule.keras), (tf_keras, rule.keras2), (tf_keras, rule.v1)):
        layer = framework.layers.Dense(1, use_bias=False, kernel_initializer="ones")
        model = framework.Sequential([framework.Input([1]), layer])
        model.compile(cls(), "mae")
        model.fit(np.ones([1, 1]), np.zeros([1, 1]), verbose=0)
        assert layer.kernel.numpy() == 0.5


def test_rule_far_past_the_limit_is_refused_before_it_is_traced_to_its_end():
    rounds = []

    def endless(var, grad):
        while len(rounds) < 100_000:
            rounds.append(var := tf.tanh(var))
        return var

    with pytest.raises(ValueError, match="more than the 4,096 ops"):
        tf_ops.rule(endless)
    assert len(rounds) <= 4096
