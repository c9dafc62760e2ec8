"""Python rules with sums and norms, the newer operations, and slots that start at the weights."""

import math

import numpy as np
import pytest
import tensorflow as tf
from support.keras_training import Run, assert_same
from support.reference import MANY_STEPS, ONE_STEP, assert_close, sample

import tf_ops
from tf_ops import optimizers, raw_ops

# Each gives a value near 1, so that one tolerance serves any nesting of them.
REDUCTIONS = [
    tf.reduce_mean,
    tf.reduce_max,
    tf.reduce_min,
    tf.math.reduce_std,
    lambda a: tf.reduce_sum(tf.abs(a)) / tf.cast(tf.size(a), a.dtype),
    lambda a: tf.norm(a) / tf.sqrt(tf.reduce_sum(tf.ones_like(a))),
    lambda a: tf.norm(a, np.inf) + tf.tanh(1 / (1 + tf.norm(a, 1))),
    lambda a: tf.tanh(tf.nn.l2_loss(a)) + tf.cast(tf.reduce_any(a > 9), a.dtype),
]
SMOOTH = [
    lambda a, b: tf.math.log1p(a * a) - tf.math.expm1(tf.tanh(b)),
    lambda a, b: tf.nn.softplus(a) * tf.cos(b),
    lambda a, b: tf.atan2(a, 0.5 + tf.abs(b)) + tf.sin(b),
    lambda a, b: (a - b) / (1 + tf.abs(b)),
]


def expression(random, depth):
    first, reduce = random.integers(5), REDUCTIONS[random.integers(len(REDUCTIONS))]
    if depth == 0:
        return lambda x: x[first]
    f, a, b = (
        SMOOTH[random.integers(len(SMOOTH))],
        *(expression(random, each) for each in (depth - 1, 0)),
    )
    return (lambda x: f(reduce(a(x)), b(x))) if random.random() < 0.7 else (lambda x: f(b(x), a(x)))


@pytest.mark.sampled(4)
@pytest.mark.parametrize("seed", range(16))
def test_random_rules_agree_with_tensorflow(backend, seed):
    random, dtype = np.random.default_rng(seed), (tf.float32, tf.float64)[seed % 2]
    results = [expression(random, depth) for depth in random.permutation([4, 1, 1])]

    @tf_ops.rule(slots={"p": 0.25, "q": "var"})
    def mixed(var, grad, p, q, *, alpha=0.375):
        return [result([var, grad, p, q, alpha]) for result in results]

    shapes = [(), (7,), (3, 129), (70_001,)]
    variables = [tf.Variable(sample(shape, random, dtype)) for shape in shapes]
    states = [[tf.identity(v), 0.25 * tf.ones_like(v), tf.identity(v)] for v in variables]
    optimizer = mixed.keras()
    optimizer.build(variables)
    apply = backend.compile(lambda grads: optimizer.apply(grads, variables))
    for _ in range(2):
        grads = [sample(shape, random, dtype) for shape in shapes]
        apply(grads)
        for i, (var, *slots) in enumerate(states):
            wide = [tf.cast(each, tf.float64) for each in (var, grads[i], *slots)]
            expected = mixed(*wide, alpha=tf.constant(0.375, tf.float64))
            states[i] = [
                tf.identity(each)
                for each in (variables[i], *(s.value for s in optimizer.variables[2 + i :: 4]))
            ]
            for actual, wanted in zip(states[i], expected, strict=True):
                wanted = np.broadcast_to(wanted, shapes[i])
                assert_close(np.append(actual, 1), np.append(wanted, 1), ONE_STEP[dtype])


EDGES = [
    0.0,
    -0.0,
    1e-20,
    -1e-9,
    0.5,
    -0.5,
    -1,
    2,
    1.5,
    2.5,
    0.49999997,
    -7.25,
    3,
    80,
    -200,
    1e6,
    np.inf,
    -np.inf,
    np.nan,
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lambda a, b: a % b, np.mod),
        (tf.atan2, np.arctan2),
        (lambda a, b: tf.floor(a), lambda a, b: np.floor(a)),
        (lambda a, b: tf.math.ceil(a), lambda a, b: np.ceil(a)),
        (lambda a, b: tf.math.log1p(a), lambda a, b: np.log1p(a)),
        (lambda a, b: tf.math.expm1(-tf.abs(a)), lambda a, b: np.expm1(-np.abs(a))),
        (lambda a, b: tf.nn.softplus(a), lambda a, b: np.logaddexp(a, 0)),
        (lambda a, b: tf.cos(a), lambda a, b: np.cos(a)),
        (lambda a, b: tf.round(a), lambda a, b: np.round(a)),
        (lambda a, b: tf.atan(a), lambda a, b: np.arctan(a)),
        (lambda a, b: tf.math.erf(a), lambda a, b: np.vectorize(math.erf)(a)),
    ],
)
def test_newer_operations_at_their_edges(backend, function, reference, dtype):
    a, b = (np.ravel(each).astype(dtype) for each in np.meshgrid(EDGES, EDGES))
    var, optimizer = tf.Variable(a), tf_ops.rule(lambda var, grad: function(var, grad)).keras()
    backend.compile(lambda: optimizer.apply([tf.constant(b)], [var]))()
    with np.errstate(all="ignore"):
        expected = reference(np.float64(a), np.float64(b))
    np.testing.assert_allclose(var, expected, rtol=ONE_STEP[var.dtype], atol=1e-37)


@pytest.mark.parametrize("name", ["less", "less_equal", "greater", "greater_equal", "not_equal"])
def test_comparisons_at_ties_and_edges(name):
    a, b = (np.float32(each).ravel() for each in np.meshgrid(EDGES, EDGES))
    rule = tf_ops.rule(lambda var, grad: tf.where(getattr(tf, name)(var, grad), 1.0, 0.0))
    var = tf.Variable(a)
    rule.keras().apply([tf.constant(b)], [var])
    np.testing.assert_array_equal(var, getattr(np, name)(a, b))


@tf_ops.rule(slots={"m": 0})
def my_lars(var, grad, m, *, learning_rate=0.1):
    trust = tf.where(tf.norm(var) * tf.norm(grad) > 0, 0.25 * tf.norm(var) / tf.norm(grad), 1)
    m = 0.9 * m + learning_rate * trust * grad
    return var - m, m


@pytest.mark.parametrize("options", [{}, {"lazy": True}, {"global_clipnorm": 1.0}], ids=str)
def test_lars_as_a_python_rule_equals_the_built_in_one(backend, options):
    ours = Run(my_lars.keras(**options), compile=backend.compile).train(range(5))
    expected = Run(optimizers.LARS(trust_coefficient=0.25, **options)).train(range(5))
    assert_same(ours.variables, expected.variables, MANY_STEPS[tf.float32])


def test_lazy_reductions_cover_the_rows_in_use_and_keep_a_nan(backend):
    rule = tf_ops.rule(lambda var, grad: tf.reduce_mean(var) + 10 * tf.reduce_max(grad))
    for values, result in [([[-1.0], [-3], [-1]], 3 - 20), ([[-1.0], [np.nan], [-1]], np.nan)]:
        var, optimizer = tf.Variable([[2.0], [100], [4]]), rule.keras(lazy=True)
        grad = tf.IndexedSlices(tf.constant(values), tf.constant([0, 2, 0]))
        backend.compile(optimizer.apply)([grad], [var])
        np.testing.assert_array_equal(var, [[result], [100], [result]])


@pytest.mark.parametrize("form", ["keras", "keras2", "v1"])
def test_slot_starts_at_the_weights_of_the_first_step(form):
    @tf_ops.rule(slots={"start": "var"})
    def tethered(var, grad, start, *, step):
        return tf.where(step % 3 == 0, start, var - grad), start

    var = tf.Variable([0.0])
    optimizer = getattr(tethered, form)(**{} if form == "v1" else {"state_dtype": "bfloat16"})
    if form != "v1":
        optimizer.build([var])
    var.assign([1 + 2.0**-20])
    step = tf.function(lambda: (optimizer.apply_gradients([(tf.ones([1]), var)]), var + 0)[1])
    assert [float(step()[0]) - 2.0**-20 for _ in range(4)] == [0, -1, 1, 0]


def in_sequence(var, grad):
    for _ in range(9):
        var = var - tf.reduce_mean(var)
    return var


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda var, grad: var - tf.reduce_sum(grad, 1, True), "Sum only over the whole variable"),
        (lambda var, grad: var / tf.cast(tf.size(var) // 2, var.dtype), "cast `tf.size`"),
        (in_sequence, "more than the 8 reductions in sequence"),
        (
            lambda var, grad: sum(tf.reduce_sum(var * i) for i in range(9)),
            "8 reductions side by side",
        ),
    ],
)
def test_what_cannot_be_reduced_is_named(function, words):
    with pytest.raises(ValueError, match=words):
        tf_ops.rule(function)


def test_parser_survives_random_programs():
    random, outcomes = np.random.default_rng(0), []
    unary, binary = (
        "reduce_sum reduce_max floor log1p expm1 cos".split(),
        "mod atan2 add mul".split(),
    )
    junk = ["", "-1", "wide", "1e999", "99999999999", "slot", "result", "\0"]
    for _ in range(600):
        lines = ["var", "grad", "slot a wide", "hyper h", "constant 0.5"]
        for i in range(5, random.integers(6, 40)):
            name = random.choice([*unary, *binary])
            lines.append(
                " ".join([name, *map(str, random.integers(i // 2, i, 1 + (name in binary)))])
            )
        lines.append(f"result {len(lines) - 1} {random.integers(len(lines))}")
        for _ in range(random.integers(3)):
            i = random.integers(len(lines))
            words = lines[i].split() or [""]
            words[random.integers(len(words))] = random.choice([*junk, *unary, "7", "3 4"])
            lines[i] = " ".join(words)
        var, slot = (tf.Variable(tf.ones([130])) for _ in range(2))
        try:
            raw_ops.ResourceApplyRule(
                var=[var.handle], slots=[slot.handle], average=[], grad=[tf.ones([130])],
                indices=[], hypers=[0.5], hyper_names=["h"],
                T=tf.float32, rule="fuzzed", program=lines,
            )  # fmt: skip
            outcomes.append(True)
        except tf.errors.InvalidArgumentError as error:
            assert '"fuzzed"' in error.message
            assert np.all(var == 1)
            outcomes.append(False)
    assert 100 < sum(outcomes) < 500


@pytest.mark.parametrize(
    "axes",
    [
        lambda x: tf.range(1, tf.rank(x)),
        lambda x: tf.range(tf.rank(x) - 1),
        lambda x: tf.range(0, tf.rank(x), 2),
        lambda x: tf.range(1),
        lambda x: tf.range(tf.rank(tf.reduce_sum(x))),
    ],
)
def test_range_of_only_some_axes_is_refused(axes):
    with pytest.raises(ValueError, match=r"only over the whole variable|constants must be scalars"):
        tf_ops.rule(lambda var, grad: var - (grad - tf.reduce_mean(grad, axes(grad), True)))


def test_range_of_all_axes_is_the_whole_variable():
    var = tf.Variable(tf.zeros([2, 2]))
    rule = tf_ops.rule(lambda var, grad: tf.reduce_mean(grad, tf.range(tf.rank(var))) - grad)
    rule.keras().apply([tf.constant([[1.0, 3], [5, 7]])], [var])
    np.testing.assert_array_equal(var, [[3, 1], [-1, -3]])


@pytest.mark.parametrize("size", [3e38, 1.0, 2e-38])
def test_division_by_a_reduction_holds_at_the_ends_of_the_range(size):
    var = tf.Variable([0.0, 0.0])
    rule = tf_ops.rule(lambda var, grad: var - grad / tf.reduce_max(grad))
    rule.keras().apply([tf.constant([size, 0])], [var])
    np.testing.assert_array_equal(var, [-1, 0])


def with_scalar_slots(var, grad, calls, m, v, spread, *, learning_rate=0.25, rho=0.75):
    v, calls = rho * v + (1 - rho) * tf.reduce_sum(grad**2), calls + 1
    m = rho * m + grad / tf.sqrt(v)
    return var - learning_rate * m / (calls + spread), calls, m, v, tf.reduce_max(m * m)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("front", ["keras", "keras2", "v1"])
def test_scalar_slots(backend, front, sparse, random):
    made = tf_ops.rule(slots={"m": 0}, scalar_slots={"v": 1, "calls": 0, "spread": 0.5})
    optimizer = getattr(made(with_scalar_slots), front)()
    variables = [tf.Variable(sample(shape, random)) for shape in ([300, 7], [3, 2])]
    expected = [[tf.cast(var, tf.float64), 0.0, 0.0, 1.0, 0.5] for var in variables]

    @backend.compile
    def apply(grads):
        optimizer.apply_gradients(zip(grads, variables, strict=True))

    if front != "v1":
        optimizer.build(variables)
    for _ in range(3):
        grads = [
            tf.IndexedSlices(sample([2, var.shape[1]], random), tf.constant([2, 0]), tf.shape(var))
            for var in variables
        ]
        dense = list(map(tf.convert_to_tensor, grads))
        apply(grads if sparse else dense)
        expected = [
            with_scalar_slots(var, tf.cast(grad, tf.float64), *slots)
            for (var, *slots), grad in zip(expected, dense, strict=True)
        ]
    assert_same(variables, [state[0] for state in expected], MANY_STEPS[tf.float32])


def test_scalar_slot_needs_no_reduction_and_stays_wide_in_compact_state(backend):
    @tf_ops.rule(scalar_slots={"n": 1000})
    def counting(var, grad, n):
        return var - n * grad, n + 1

    var, optimizer = tf.Variable([0.0, 0.0]), counting.keras(state_dtype="bfloat16")
    optimizer.build([var])
    for _ in range(2):
        backend.compile(lambda: optimizer.apply([tf.ones([2])]))()
    assert var.numpy().tolist() == [-2001, -2001]


def test_scalar_slot_refuses_a_value_for_each_element():
    with pytest.raises(ValueError, match="scalar slot `v` gets a value for each element"):
        tf_ops.rule(
            lambda var, grad, m, v: (var, m, v + grad), slots={"m": 0}, scalar_slots={"v": 0}
        )


def test_v1_rule_with_small_slots_is_restored_into_a_fresh_optimizer(tmp_path):
    @tf_ops.rule(slots={"z": "var"}, scalar_slots={"n": 1})
    def anchored(var, grad, z, n):
        return var - grad / n + (z - var) / 4, z, n + 1

    runs = [tf.train.Checkpoint(var=tf.Variable([1.0, 2.0]), rule=anchored.v1()) for _ in range(2)]
    runs[0].rule.apply_gradients([(tf.ones([2]), runs[0].var)])
    runs[1].read(runs[0].write(str(tmp_path / "checkpoint")))
    for run in runs:
        run.rule.apply_gradients([(tf.ones([2]), run.var)])
        assert run.var.numpy().tolist() == [-0.25, 0.75]
