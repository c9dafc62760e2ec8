"""Each optimizer of tf_ops.train that has a stock twin, against that twin."""

import inspect

import numpy as np
import pytest
import tensorflow as tf
from support import cases
from support.reference import MANY_STEPS, ONE_STEP, assert_close, assert_rounded
from support.v1_training import MODES, STEPS, Eager, Session, trainer, usual_arguments

from tf_ops import train

stock = tf.compat.v1.train
TWINS = [name for name in train.__all__ if hasattr(stock, name)]
CASES = [pytest.param(c.name, c.arguments, id=str(c)) for c in cases.main("v1", twins=True)]


def assert_same(ours, expected, tolerance):
    assert ours.keys() == expected.keys()
    for name, value in expected.items():
        assert_close(ours[name], value, tolerance, name)


@pytest.mark.parametrize("name", TWINS)
def test_signature_is_stocks(name):
    assert inspect.signature(getattr(train, name)) == inspect.signature(getattr(stock, name))


@pytest.mark.sampled(arguments=lambda _: [])
@pytest.mark.parametrize("mode", [*MODES, "xla"])
@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_training_equals_stock(name, arguments, mode):
    ours, twin = (
        trainer(mode, getattr(train, name), arguments),
        Eager(getattr(stock, name), arguments),
    )
    assert_same(ours.train([0]), twin.train([0]), ONE_STEP[tf.float32])
    assert_same(ours.train(range(1, STEPS)), twin.train(range(1, STEPS)), MANY_STEPS[tf.float32])


@pytest.mark.sampled(arguments=lambda _: [])
@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_float64_equals_stock(name, arguments):
    if name.startswith("Proximal"):  # Stock refuses Python floats with float64 variables.
        given = cases.Case("v1", name).parameters | arguments
        arguments = {key: np.float64(value) for key, value in given.items() if type(value) is float}
    ours, twin = (Eager(getattr(module, name), arguments, "float64") for module in (train, stock))
    assert_same(ours.train([0]), twin.train([0]), ONE_STEP[tf.float64])
    assert_same(ours.train(range(1, STEPS)), twin.train(range(1, STEPS)), MANY_STEPS[tf.float64])


@pytest.mark.sampled(arguments=lambda _: [])
@pytest.mark.parametrize(("first", "second"), [(train, stock), (stock, train)], ids=["out", "in"])
@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_saver_files_go_both_ways(name, arguments, first, second, tmp_path):
    before, after = (Session(getattr(module, name), arguments) for module in (first, second))
    before.train(range(4))
    with before.graph.as_default():
        path = before.saver.save(before.session, str(tmp_path / "model"), write_meta_graph=False)
    with after.graph.as_default():
        after.saver.restore(after.session, path)
        names = {variable.op.name for variable in tf.compat.v1.global_variables()}
    assert names == {key for key, _ in tf.train.list_variables(path)}
    assert_same(after.train(range(4, 8)), before.train(range(4, 8)), MANY_STEPS[tf.float32])


@pytest.mark.sampled(arguments=lambda _: [])
@pytest.mark.parametrize(("first", "second"), [(train, stock), (stock, train)], ids=["out", "in"])
@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_object_checkpoints_go_both_ways(name, arguments, first, second, tmp_path):
    before, after = (Eager(getattr(module, name), arguments) for module in (first, second))
    before.train(range(4))
    status = after.checkpoint().read(before.checkpoint().write(str(tmp_path / "model")))
    assert_same(after.train(range(4, 8)), before.train(range(4, 8)), MANY_STEPS[tf.float32])
    status.assert_consumed()


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.cpu_kernels
def test_no_stock_training_op_runs_and_one_op_of_ours_does(name):
    cls = getattr(train, name)
    for use_resource, count in ((True, 1), (False, 3)):
        graph = Session(cls, usual_arguments(cls), use_resource=use_resource).graph
        checks = [op for op in graph.get_operations() if op.node_def.attr["rule"].s == b"check"]
        assert len(checks) == (count > 1)  # Several ops need one.
        types = [op.type for op in graph.get_operations() if op not in checks]
        updates = [t for t in types if "Apply" in t or "Scatter" in t or t == "Unique"]
        assert len(updates) == count
        assert all(t.startswith("TfOps>") for t in updates)


def test_float16_weights_get_float32_slots():
    var = tf.Variable([1, 1], dtype=tf.float16)
    optimizer = train.AdamOptimizer(0.01)
    optimizer.apply_gradients([(tf.constant([0, 0.001], tf.float16), var)], tf.Variable(0))
    assert_rounded(var.numpy(), [1, 0.99])  # Stock gives NaN and -inf.
    assert optimizer.get_slot(var, "v").dtype == tf.float32
