"""Whole steps on GPUs, real or stand-ins, through TensorFlow's own placement."""

import contextlib
import signal

import numpy as np
import pytest
import tensorflow as tf
from gpu_standin import work
from support import cases, keyed
from support.backends import ON_STANDIN
from support.processes import python
from support.reference import MANY_STEPS, assert_close
from support.training import Training, gradients

import tf_ops

pytestmark = pytest.mark.gpu
only_standin = pytest.mark.skipif(not ON_STANDIN, reason="this tests the stand-in itself")


@pytest.fixture(scope="module")
def two_gpus():
    if len(tf.config.list_logical_devices("GPU")) < 2:
        pytest.skip("there is only one GPU")
    reduce = tf.distribute.ReductionToOneDevice("/CPU:0")
    return tf.distribute.MirroredStrategy(["/GPU:0", "/GPU:1"], reduce)


@only_standin
def test_host_code_that_touches_device_memory_is_stopped():
    script = """
import ctypes, tensorflow as tf
with tf.device("GPU:0"):
    tensor = tf.identity([1.0])
name = ctypes.c_char_p(b"dltensor")
pointer = ctypes.pythonapi.PyCapsule_GetPointer
pointer.restype, pointer.argtypes = ctypes.POINTER(ctypes.c_void_p), [ctypes.py_object, type(name)]
capsule = tf.experimental.dlpack.to_dlpack(tensor)
address = pointer(capsule, name)[0]
print("reading", flush=True)
ctypes.string_at(address, 4)
"""
    result = python("-c", script, check=False)
    assert (result.stdout, result.returncode) == ("reading\n", -signal.SIGSEGV), result.stderr


@only_standin
def test_loop_that_is_handed_host_memory_is_stopped():
    script = """
import ctypes
from tf_ops.python.runtime import library
ctypes.CDLL(str(library.PATH)).standin_hand_host_memory_to_a_loop()
"""
    assert "was handed host memory" in python("-c", script, check=False).stderr


@cases.every(map(cases.Case.usual, cases.classes()))
@pytest.mark.parametrize("compile", [lambda f: f, tf.function], ids=["eager", "function"])
def test_every_optimizer_equals_the_cpu(case, compile):
    def state(device):
        with tf.device(device):
            return Training(case, compile=compile).train(gradients(steps=3)).variables

    ours = state(tf.config.list_logical_devices("GPU")[-1].name)
    assert "GPU" in getattr(ours[0], "handle", ours[0]).device
    for actual, wanted in zip(ours, state("CPU:0"), strict=True):
        assert_close(
            np.append(actual.numpy(), 1), np.append(wanted.numpy(), 1), MANY_STEPS[tf.float32]
        )


@pytest.mark.parametrize(
    "make",
    [
        lambda: tf_ops.optimizers.AdamW(0.1, global_clipnorm=0.5, use_ema=True),
        lambda: tf_ops.optimizers.Lamb(0.1, gradient_accumulation_steps=2),
        lambda: tf_ops.optimizers.RowwiseAdagrad(0.1),
        lambda: tf_ops.legacy.Adam(0.1),
        lambda: tf_ops.train.AdagradOptimizer(0.1),
    ],
    ids=["adamw", "accumulating", "rowwise", "legacy", "v1"],
)
def test_two_replicas_equal_one_cpu(two_gpus, make):
    history = gradients(steps=4)

    def train(strategy, count):
        with strategy.scope():
            variables = [tf.Variable(tf.ones([11, 6])), tf.Variable(tf.ones([6, 5]))]
            optimizer = make()

        def replica_step(values, ids, dense):
            grads = [tf.IndexedSlices(values / count, ids, tf.constant([11, 6])), dense / count]
            optimizer.apply_gradients(zip(grads, variables, strict=True))

        for (values, ids), dense, *_ in history:
            strategy.run(replica_step, list(map(tf.constant, (values, ids, dense))))
        return variables

    with tf.device("CPU:0"):
        expected = train(tf.distribute.get_strategy(), 1)
    for var, wanted in zip(train(two_gpus, 2), expected, strict=True):
        assert [copy.device[-5:] for copy in var.values] == ["GPU:0", "GPU:1"]
        for copy in var.values:
            assert_close(copy, wanted, MANY_STEPS[tf.float32])


@pytest.mark.parametrize("version", keyed.KERASES)
@pytest.mark.parametrize("evict", ["lfu", None])
@pytest.mark.parametrize("replicas", [1, 2])
def test_keyed_table_on_a_gpu_with_its_map_on_the_cpu(version, evict, replicas, request):
    def fit():
        options = {"capacity": 12 if evict else 99, "evict": evict}
        return keyed.model_of(version, lambda ours: ours.Adagrad(0.1, use_ema=True), **options)

    with tf.device("CPU:0"):
        alone, expected = fit()
        keyed.train(alone, 0, 12)
    with request.getfixturevalue("two_gpus").scope() if replicas == 2 else contextlib.nullcontext():
        model, table = fit()
    keyed.train(model, 0, 12)
    assert "GPU" in table.keyed_table().shards[0].device and "CPU" in table.keyed_table().map.device
    np.testing.assert_array_equal(table.items().ids, expected.items().ids)
    assert_close(table.items().vectors, expected.items().vectors, MANY_STEPS[tf.float32])


@only_standin
@pytest.mark.parametrize("ragged", [False, True])
def test_each_table_is_sorted_once_and_waits_once(ragged):
    found = work.count(work.step_on_tables([50, 900, 70], [3, 1, 5], 16, ragged))
    assert (found.sorts, found.scans, found.waits) == (3, 3, 3)
    assert found.launches <= 3 * 3 + 2  # A lookup and two for its gradient; then one update of all.


@pytest.mark.parametrize("change", [lambda x: x[::-1], lambda x: x // 2, lambda x: 9 - x])
def test_slices_of_a_lookup_that_were_changed_are_sorted_again(change):
    def train():
        table, optimizer = tf.Variable(tf.ones([10, 4])), tf_ops.optimizers.Adagrad(0.5)
        optimizer.build([table])

        @tf.function
        def step(ids):
            with tf.GradientTape() as tape:
                pooled = tf_ops.nn.embedding_bag(table, ids, combiner="sum")
            grad = tape.gradient(pooled, table, tf.constant([[1.0] * 4, [-3.0] * 4]))
            optimizer.apply([tf.IndexedSlices(grad.values, change(grad.indices), grad.dense_shape)])

        step(tf.constant([[7, 2, 3], [2, 6, 0]], tf.int64))
        return table

    with tf.device("CPU:0"):
        expected = train()
    assert_close(train(), expected, MANY_STEPS[tf.float32])


@pytest.mark.parametrize("place", ["CPU:0", "GPU:0"])
@pytest.mark.parametrize("traced", [False, True])
def test_lookup_and_its_gradient_run_where_the_table_is(place, traced):
    with tf.device(place):
        table = tf.Variable(tf.ones([10, 4]))

    def step():
        with tf.GradientTape() as tape:
            pooled = tf_ops.nn.embedding_bag(table, [[1, 2]], tf.constant([[1.0, 3.0]]), "sum")
        return pooled, tape.gradient(pooled, table).values

    if traced:
        nodes = tf.function(step).get_concrete_function().graph.get_operations()
        results = [node for node in nodes if "_tf_ops" in node.node_def.attr]
    else:
        results = step()
    assert len(results) >= 2 and all(each.device.endswith(place) for each in results)
