"""Many eager steps: from several threads, and with gradients that come and go."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from support import cases
from support.keras_training import assert_same
from support.processes import python
from support.reference import MANY_STEPS
from support.training import Training, gradients

from tf_ops import legacy, train


@pytest.fixture
def in_threads():
    """Runs a function in eight threads, which Python switches between as often as it can."""

    def run(function):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(function, range(8)))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield run
    sys.setswitchinterval(interval)


@pytest.mark.sampled(case=lambda case: [case.front, case.label, "optimizer" in case.parameters])
@cases.every(
    [*cases.classes(), cases.Case("keras", "Adam").changed({"gradient_accumulation_steps": 4})]
)
def test_steps_from_threads_equal_the_same_steps_in_turn(case, in_threads):
    run, history = Training(case), gradients(steps=1)
    in_threads(lambda _: run.train(2 * history))
    assert_same(run.variables, Training(case).train(16 * history).variables, MANY_STEPS[tf.float32])


@pytest.mark.parametrize("compile", [lambda f: f, tf.function], ids=["eager", "function"])
def test_no_step_goes_uncounted(compile, in_threads):
    var, optimizer = tf.Variable([1.0]), train.RAdamOptimizer()

    @compile
    def step():
        optimizer.apply_gradients([(tf.ones([1]), var)])

    step()
    in_threads(lambda _: [step() for _ in range(200)])
    (counter,) = (each for each in optimizer.variables() if each.dtype == tf.int64)
    assert counter.numpy() == 1 + 1 + 1600  # It holds the number of the next step.


@pytest.mark.parametrize("make", [legacy.SGDW, train.MomentumWOptimizer])
def test_decay_var_list_holds_for_its_own_call_alone(make, in_threads, mirrored):
    variables, optimizer = [tf.Variable(1.0) for _ in range(8)], make(0.5, 0.0, 0.0)

    def steps(i):
        for _ in range(10):
            decayed = [variables[i]] if i % 2 else None
            optimizer.apply_gradients([(1.0, variables[i])], decay_var_list=decayed)

    in_threads(steps)
    assert {float(var) for var in variables} == {0.5**10}
    with mirrored.scope():
        a, b, optimizer = tf.Variable(1.0), tf.Variable(1.0), make(0.5, 0.0, 0.0)

    def replica_step(**options):
        optimizer.apply_gradients([(a + 1, a), (b + 1, b)], **options)

    mirrored.run(lambda: replica_step(decay_var_list=[a]))
    mirrored.run(replica_step)
    assert (a.numpy(), b.numpy()) == (0.25, 0.5)


def test_memory_does_not_grow_while_gradients_come_and_go(full):
    fronts = ["keras", "legacy", "v1"] if full else ["keras"]
    growth = python("tests/support/changing_gradients.py", *fronts).stdout.split()
    # A kernel for each step's pattern would take 100 MB. The allocator's own slack is about one.
    assert [float(megabytes) < 5 for megabytes in growth] == [True] * len(fronts)
