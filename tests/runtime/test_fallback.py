"""A GPU on which our CUDA kernels cannot run. The CPU stands in for it."""

import numpy as np
import pytest
import tensorflow as tf
from support.cases import Case
from support.keras_training import Run, assert_same
from support.reference import MANY_STEPS, sample
from support.training import Training, gradients

from tf_ops import nn, optimizers, scatter_add
from tf_ops.python.runtime import cuda, devices


@pytest.mark.parametrize("compile", [lambda f: f, tf.function], ids=["eager", "function"])
def test_it_runs_through_xla_and_says_why_once(request, compile, random):
    logits = tf.Variable(sample((3, 5), random))

    def results(ids):
        with tf.GradientTape() as tape:
            loss = nn.sparse_softmax_cross_entropy_with_logits([0, 4, 2], logits)
        run = Run(optimizers.Adafactor(clipnorm=1.0), compile=compile).train(range(3))
        scattered = scatter_add(tf.Variable([1.0]), ids, 2.0)
        return [loss, tape.gradient(loss, logits), *run.state, scattered]

    expected = results([0])
    request.getfixturevalue("fallback")
    with pytest.warns(UserWarning, match="through XLA.*The test wants it so") as caught:
        assert_same(results([0, 7]), expected, MANY_STEPS[tf.float32])  # Only XLA lets 7 pass.
    assert sum("through XLA" in str(warning.message) for warning in caught) == 1


@pytest.mark.filterwarnings("ignore:.*through XLA")
@pytest.mark.parametrize("options", [{"lazy": True}, {"global_clipnorm": 1.0}])
def test_new_numbers_of_ids_reach_xla_in_few_shapes_and_alone(fallback, monkeypatch, options):
    seen, compiled = set(), devices._compiled

    def spy(op, attributes):
        def call(**tensors):
            if "indices" in tensors:
                seen.add(tuple(grad.shape[0] for grad in tensors["grad"]))
            return compiled(op, attributes)(**tensors)

        return call

    monkeypatch.setattr(devices, "_compiled", spy)
    variables = [tf.Variable(tf.zeros([9, 2])), tf.Variable([1.0]), tf.Variable([1.0])]
    optimizer = optimizers.Adam(**options)
    for count in (0, 1, 200, 256, 257, 300, 512):
        slices = tf.IndexedSlices(tf.ones([count, 2]), tf.zeros([count], tf.int64))
        optimizer.apply([slices, tf.ones([1]), tf.ones([1])], variables)
    assert seen == {(256,), (512,)}
    assert np.all(variables[0][0] < 0)
    assert not np.any(variables[0][1:])


@pytest.mark.parametrize(
    ("device", "expected"),
    [("", True), ("/job:localhost", True), ("/cpu:0", False), ("/job:ps/task:0", False)],
)
def test_device_that_a_graph_leaves_open_is_a_gpu_if_there_is_one(monkeypatch, device, expected):
    with tf.Graph().as_default(), tf.device(device):
        var = tf.compat.v1.Variable(1.0, use_resource=True)
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a GPU"])
        assert devices.is_gpu(var.device) == devices.is_gpu(None) == expected
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
        assert not devices.is_gpu(var.device)


@pytest.mark.parametrize(
    ("driver", "card", "words"),
    [
        ((13, 0), (8, 9), None),
        ((13, 2), (12, 0), None),
        ((13, 0), (12, 0), "CUDA_ARCHS=120"),  # This driver cannot compile the PTX.
        ((12, 8), (9, 0), "the driver runs only CUDA 12"),
        ((13, 0), (7, 0), "an nvcc 12 in CUDA_HOME and CUDA_ARCHS=70"),
        ((13, 0), (6, 1), "less than 70"),
    ],
)
def test_driver_and_card_that_cannot_run_the_kernels_are_named(driver, card, words):
    targets = ["sm_75", "sm_80", "sm_90", "compute_90"]
    problem = cuda.mismatch((13, 1), targets, driver, [(8, 0), card])
    assert problem is None if words is None else words in problem


@pytest.mark.parametrize(
    ("target", "served"),
    [
        ("sm_90a", [90]),
        ("sm_100", [100, 103]),
        ("sm_100f", [100, 103]),
        ("sm_103", [103]),
        ("compute_100", [100, 103, 120]),
        ("compute_100a", [100]),
        ("compute_100f", [100, 103]),
    ],
)
def test_cards_that_each_kind_of_target_serves(target, served):
    cards = [90, 100, 103, 120]
    problems = {x: cuda.mismatch((13, 0), [target], (13, 0), [divmod(x, 10)]) for x in cards}
    assert [card for card, problem in problems.items() if problem is None] == served


@pytest.mark.filterwarnings("ignore:.*through XLA")
@pytest.mark.parametrize(
    "case",
    [
        Case("keras", "Adam", {"gradient_accumulation_steps": 2}),
        Case("legacy", "Adam"),
        Case("v1", "AdamOptimizer"),
    ],
    ids=str,
)
def test_callers_that_wait_for_the_update_inside_a_function(request, case):
    """`make fallback-check` runs all the tests of these front ends so."""
    expected = Training(case).train(gradients(steps=2)).state
    request.getfixturevalue("fallback")
    ours = Training(case, compile=tf.function).train(gradients(steps=2))
    assert_same(ours.state, expected, MANY_STEPS[tf.float32])
