"""Every optimizer of every front end equals its twin, or its reference, at every kind of value."""

import inspect
import zlib

import numpy as np
import pytest
import tensorflow as tf
from support import cases
from support.backends import each_backend
from support.cases import every
from support.reference import MANY_STEPS, assert_close, wide
from support.training import Training, expected, gradients

pytestmark = pytest.mark.filterwarnings("ignore:Gradients do not exist", "ignore:.*is dense")
CLOSE = MANY_STEPS[tf.float32]
PATTERNS = ["steady", "spikes", "come and go"]


def unless_without_effect(case):
    return [] if case.label.partition("=")[0] in cases.WITHOUT_EFFECT else [str(case)]


def ends_to_cover(case):
    """All of Adadelta's, whose products come nearest to underflow."""
    return [str(case)] if "Adadelta" in case.name else cases.each_class_and_change(case)


def assert_parity(case, history):
    """In float32, against the twin in float64, where its own rounding plays no part."""
    run, wanted = Training(case).train(history), expected(case, history)
    ours = run.state if case.twin else [*map(wide, run.variables), *run.means]
    for i, (actual, values) in enumerate(zip(ours, wanted, strict=True)):
        # A scalar has no larger neighbour to give it a scale. Judge it beside its inputs' size, 1.
        pad = [1] if np.size(wide(values)) == 1 else []
        assert_close(
            np.append(wide(actual), pad), np.append(wide(values), pad), CLOSE, f"{case}: {i}"
        )


@every(cases.classes())
def test_table_varies_every_argument(case):
    varied = {*case.values, *case.flags, *(k for each in cases.OPTIONS[case.front] for k in each)}
    assert case.parameters.keys() - varied - cases.NOT_NUMBERS == set()
    assert [
        name for name, values in case.values.items() if values[0] == case.parameters[name]
    ] == []
    assert case.twin or case.name in cases.REFERENCES[case.front]


@pytest.mark.sampled(4)
@every(cases.classes())
def test_every_varied_argument_shows_in_the_result(case):
    """So a class that passed on a default in its place would fail the tests of parity."""
    usual, history = case.usual(), gradients("spikes")
    defaults = {k: v for k, v in case.parameters.items() if v is not inspect.Parameter.empty}
    changes = {name: defaults[name] for name in case.values if name in defaults} | case.flags

    def result(case):
        states = (Training(case).train(each).state for each in (history, gradients()))
        return [wide(variable) for state in states for variable in state]

    def differs(a, b):
        return len(a) != len(b) or any(
            x.shape != y.shape or np.abs(x - y).max() > 10 * CLOSE * np.abs(y).max()
            for x, y in zip(a, b, strict=True)
        )

    base = result(usual)
    idle = {k for k, v in changes.items() if not differs(result(usual.changed({k: v})), base)}
    assert idle == cases.WITHOUT_EFFECT & changes.keys()


@pytest.mark.sampled(case=unless_without_effect)
@pytest.mark.parametrize("pattern", PATTERNS)
@every(cases.main())
def test_usual_values(case, pattern):
    assert_parity(case, gradients(pattern))


@every(
    case.usual().changed({"exclude_from_layer_adaptation": None})
    for case in cases.classes()
    if "exclude_from_layer_adaptation" in case.parameters
)
def test_exclusions_from_decay_stand_in_for_those_from_adaptation(case):
    assert_parity(case, gradients())


@pytest.mark.sampled(case=ends_to_cover)
@every(cases.ends())
def test_ends_of_ranges(case):
    # Muon's twin runs only in float32, where its own averages cancel after a spike.
    assert_parity(case, gradients("steady" if case.name == "Muon" else "spikes", steps=4))


@pytest.mark.sampled(case=cases.each_class_and_change)
@every(cases.with_options())
def test_options(case):
    assert_parity(case, gradients("come and go", steps=6))


@pytest.mark.sampled(8)
@every(cases.classes())
def test_drawn_values_options_and_gradients(case):
    random = np.random.default_rng(zlib.crc32(str(case).encode()))
    for pattern in PATTERNS:
        assert_parity(cases.drawn(case, random), gradients(pattern, random.integers(2**31), 6))


@pytest.mark.parametrize("backend", each_backend(cpu=pytest.mark.full_only), indirect=True)
@pytest.mark.sampled(case=cases.each_name_and_front_end)
@every(
    case.usual()
    for case in cases.classes("keras", "keras2", "legacy")
    if case.twin is None or case.front == "keras2"
)
def test_every_back_end(backend, case):
    history = gradients(steps=4)
    run = Training(case, compile=backend.compile).train(history)
    for actual, values in zip(run.variables, expected(case, history), strict=False):
        assert_close(np.append(wide(actual), 1), np.append(wide(values), 1), CLOSE)


# The other twins, and those whose raw op averages by a difference, turn the overflow into NaN.
SURVIVORS = [
    *(("keras", name) for name in ("RMSprop", "Adadelta", "Adagrad", "Adamax", "Lion")),
    *(("legacy", name) for name in ("RMSprop", "Adadelta", "Adagrad", "Adamax", "Nadam")),
    *(("v1", name) for name in ("AdadeltaOptimizer", "AdagradOptimizer")),
]


@pytest.mark.parametrize("size", [1e18, 2e19])
@every(case for case in cases.classes() if (case.front, case.name) in SURVIVORS)
def test_gradient_whose_square_overflows_or_nearly(case, size):
    history = gradients(steps=3)
    history[0][1][0, 0] = size
    wanted = wide(expected(case, history, "float32")[1])
    assert np.isfinite(wanted).all()
    assert_close(Training(case).train(history).variables[1], wanted, CLOSE)


ORDERS = ["restore", "restore traced", "build restore", "restore build", "step restore"]


@pytest.mark.sampled(10, case=cases.each_name_and_front_end)
@every(map(cases.Case.usual, cases.classes()))
def test_every_order_of_build_restore_and_step_resumes_exactly(case, tmp_path):
    history = gradients(steps=4)
    first = Training(case).train(history[:2])
    path = first.checkpoint().write(str(tmp_path / "checkpoint"))
    wanted = first.train(history[2:]).variables
    for order in ORDERS:
        run = Training(case)
        for action in order.split():
            if action == "restore":
                run.checkpoint().read(path).expect_partial()
            elif action == "step":
                run.train(history[3:])
            elif action == "traced":
                run.apply = tf.function(run.apply, autograph=False)
            elif case.front in ("keras", "keras2"):  # The others have no build but a step.
                run.optimizer.build(run.variables)
        for actual, values in zip(run.train(history[2:]).variables, wanted, strict=True):
            # Grappler may fold a graph's scalars in another order.
            assert_close(actual, values, CLOSE if "traced" in order else 0, order)


@every(case.usual().changed(case.flags) for case in cases.classes("keras", "keras2", "legacy"))
def test_copy_from_the_config_takes_the_same_steps(case):
    original, copy, history = Training(case), Training(case), gradients(steps=6)
    copy.optimizer = case.cls.from_config(copy.optimizer.get_config())
    for actual, wanted in zip(*(run.train(history).state for run in (copy, original)), strict=True):
        assert_close(actual, wanted, 0)
