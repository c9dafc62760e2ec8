"""Every rule, through the list op, against its formula. A new rule joins by itself."""

import numpy as np
import pytest
import tensorflow as tf
from support import reference
from support.backends import each_backend
from support.reference import (
    DTYPES,
    ONE_STEP,
    assert_close,
    sample,
    sample_hypers,
    sample_state,
    wide,
)

from tf_ops.python.optim import step
from tf_ops.python.optim.options import Options, PerVariable
from tf_ops.python.optim.rule import Rule
from tf_ops.python.runtime.dtypes import compute_dtype
from tf_ops.python.runtime.library import RULES

# Around the widths of vectors, of tiles (256 and 2,048) and of tasks (32,768).
SHAPES = [(), (0,), (3, 0), (1,), (3,), (4,), (7,), (8,), (9,), (15,), (16,), (17,), (2, 3, 5)]
SHAPES += [(255,), (257,), (2049,), (32_767,), (32_769,), (700, 301)]
FEW_SHAPES = [(), (0,), (5, 7)]  # XLA has no such edges, and compiles each shape anew.
OPTIONS = {"grad_scale": 0.5, "clip_value": 0.6, "l2_penalty": 0.2, "decay": 0.1}


def run(backend, rule, states, grads, hypers, absent_rows="update"):
    def apply(grads):
        own = {name: value for name, value in hypers.items() if name in RULES[rule].hypers}
        options = Options(**{name: hypers[name] for name in hypers if name not in own})
        shared = Rule(rule, own, absent_rows, options)
        step.apply(
            [step.Update(shared, s[0], g, s[1:]) for s, g in zip(states, grads, strict=True)]
        )

    backend.compile(apply)(grads)


def assert_state(state, expected):
    for i, (actual, wanted) in enumerate(zip(state, expected, strict=True)):
        assert_close(actual, wanted, ONE_STEP[actual.dtype], f"array {i} of shape {actual.shape}")


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.name)
@pytest.mark.parametrize("rule", RULES)
def test_dense_step_follows_the_formula(backend, rule, dtype, random):
    shapes = FEW_SHAPES if backend.xla else SHAPES
    for options in ({}, OPTIONS)[backend.xla :]:
        hypers = sample_hypers(rule, random) | options
        states = [sample_state(rule, s, random, dtype, compute_dtype(dtype)) for s in shapes]
        grads = [sample(shape, random, dtype) for shape in shapes]
        expected = [reference.step(rule, s, g, hypers) for s, g in zip(states, grads, strict=True)]
        run(backend, rule, states, grads, hypers)
        for state, wanted in zip(states, expected, strict=True):
            # One element has no larger neighbour to give it a scale, so a cancellation would show
            # as a large relative error. Judge it beside the size of its inputs, which is 1.
            pad = [] if np.size(wanted[0]) > 8 else [1]
            for actual, values in zip(state, wanted, strict=True):
                assert actual.shape == values.shape
                assert_close(
                    np.append(wide(actual), pad), np.append(values, pad), ONE_STEP[actual.dtype]
                )


def check_sparse(backend, rule, shape, count, random, absent_rows, dtype=tf.float32, options=None):
    hypers = sample_hypers(rule, random) | (options or {})
    state = sample_state(rule, shape, random, dtype, compute_dtype(dtype))
    untrained = random.random(shape[0]) < 0.7
    for slot in (each for each in state[1:] if each.shape.rank):
        slot.assign(np.where(untrained.reshape(-1, *[1] * (len(slot.shape) - 1)), 0, slot))
    indices = (random.zipf(1.3, count) * 7919 % shape[0]).astype(random.choice(["int32", "int64"]))
    # Multiples of 1/64 add up exactly, so the test needs no allowance for the order of a sum.
    values = tf.cast(random.integers(-64, 65, (count, *shape[1:])) / 64, dtype)
    expected = reference.sparse_step(rule, state, values, indices, hypers, absent_rows)
    run(
        backend,
        rule,
        [state],
        [tf.IndexedSlices(values, tf.constant(indices))],
        hypers,
        absent_rows,
    )
    assert_state(state, expected)


@pytest.mark.parametrize("backend", each_backend(xla=pytest.mark.full_only), indirect=True)
@pytest.mark.parametrize("rule", RULES)
def test_sweep_equals_the_dense_summed_gradient(backend, rule, random):
    check_sparse(backend, rule, (300, 40), 100, random, "update")


@pytest.mark.sampled(16)
@pytest.mark.parametrize("rule", RULES)
def test_lazy_step_changes_only_the_named_rows(backend, rule, random):
    check_sparse(backend, rule, (300, 19), 100, random, "skip", options=OPTIONS)


@pytest.mark.sampled
@pytest.mark.parametrize("absent_rows", ["update", "no_decay", "slots_only", "skip"])
@pytest.mark.parametrize("rule", ["adam", "rowwise_adagrad"])
@pytest.mark.parametrize(
    ("shape", "count", "dtype"),
    [
        ((50,), 30, tf.float32),
        ((50, 3), 0, tf.float32),
        ((50, 3), 1, tf.float64),
        ((50, 0), 5, tf.float32),
        ((1, 17), 300, tf.float32),
        ((40, 2, 9), 60, tf.bfloat16),
        ((9, 4200), 20, tf.float16),
        ((3, 40_000), 5, tf.float32),
        ((5000, 64), 9000, tf.float32),
        ((70_000, 1), 20_000, tf.float32),
    ],
    ids=str,
)
def test_sparse_loops_at_their_edges(backend, rule, absent_rows, shape, count, dtype, random):
    options = {} if absent_rows == "update" else {"decay": 0.1}
    check_sparse(backend, rule, shape, count, random, absent_rows, dtype, options)


@pytest.mark.parametrize("rule", ["novograd", "stable_adamw"])
@pytest.mark.parametrize(("shape", "count"), [((50, 3), 0), ((1, 17), 300), ((5000, 64), 9000)])
def test_lazy_sums_cover_the_rows_in_use(backend, rule, shape, count, random):
    check_sparse(backend, rule, shape, count, random, "skip", options=OPTIONS)


def test_measuring_returns_the_sums_and_writes_nothing(backend, random):
    states = [sample_state("prodigy", shape, random) for shape in [(700, 301), (), (0,), (9, 2)]]
    grads = [sample(state[0].shape, random) for state in states]
    grads[-1] = tf.IndexedSlices(grads[-1][:3], tf.constant([4, 0, 4]), tf.constant([9, 2]))
    rule, before = (
        Rule("prodigy", sample_hypers("prodigy", random)),
        tf.nest.map_structure(wide, states),
    )

    def measure(grads):
        updates = [step.Update(rule, s[0], g, s[1:]) for s, g in zip(states, grads, strict=True)]
        return step.measure(updates, Options(grad_scale=0.5))

    for sums, grad, (var, s, start, *_) in zip(
        backend.compile(measure)(grads), grads, before, strict=True
    ):
        grad = wide(tf.convert_to_tensor(grad)) / 2
        s = rule.hypers["beta3"] * s + rule.hypers["s_weight"] * grad
        assert_close(sums, [np.sum(grad * (start - var)), np.abs(s).sum()], ONE_STEP[tf.float32])
    tf.nest.map_structure(np.testing.assert_array_equal, states, before)


def test_one_op_takes_dense_and_sparse_gradients_and_a_value_per_variable(backend, random):
    states = [sample_state("adam", (6, 5), random) for _ in range(3)]
    dense, values, indices = sample((6, 5), random), sample((3, 5), random), [4, 0, 4]
    hypers, rates = sample_hypers("adam", random), [0.1, 0.2, 0.3]
    expected = [
        reference.step("adam", states[0], dense, hypers | {"lr": 0.1}),
        reference.sparse_step("adam", states[1], values, indices, hypers | {"lr": 0.2}, "skip"),
        reference.step("adam", states[2], dense, hypers | {"lr": 0.3}),
    ]
    grads = [dense, tf.IndexedSlices(values, tf.constant(indices)), dense]
    run(backend, "adam", states, grads, hypers | {"lr": PerVariable(rates)}, "skip")
    for state, wanted in zip(states, expected, strict=True):
        assert_state(state, wanted)


@pytest.mark.sampled
@pytest.mark.parametrize("rule", [name for name, rule in RULES.items() if "grad" in rule.formula])
def test_a_nan_gradient_is_never_hidden(backend, rule, random):
    state = sample_state(rule, (3,), random)
    run(backend, rule, [state], [tf.fill([3], np.nan)], sample_hypers(rule, random) | OPTIONS)
    assert np.isnan(state[0]).all()


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16], ids=lambda dtype: dtype.name)
def test_16_bit_results_round_to_nearest_even(backend, dtype, random):
    ties = [1 + 2.0**-11, 1 + 3 * 2.0**-11, 1 + 2.0**-8, 1 + 3 * 2.0**-8]
    special = [np.inf, -np.inf, np.nan, 65_519, 65_520, 3.4e38, 1e-7, *ties]
    values = tf.constant([*special, *random.normal(size=100)], tf.float32)
    var = tf.Variable(tf.zeros_like(values, dtype))
    run(backend, "add", [[var]], [values], {})
    np.testing.assert_array_equal(wide(var), wide(values.numpy().astype(dtype.as_numpy_dtype)))
