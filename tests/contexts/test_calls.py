"""Each public function, layer and loss gives its formula's value, wherever it is called from."""

import contextlib
import gc
import importlib
import re
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.contexts import (
    CASES,
    IDS,
    KERASES,
    ROWS,
    SPECS,
    TABLE,
    WIDTH,
    WITH_GRADIENT,
    X,
    hard_loss,
    model_of,
    slopes,
)
from support.processes import ROOT
from support.reference import ONE_STEP, assert_close, wide
from tensorflow.python.eager import context

import tf_ops

CLOSE = ONE_STEP[tf.float32]  # The differences in `slopes` are good to about 1e-9.
WRAPPERS = {
    "eager": lambda function: function,
    "function": tf.function,
    "xla": tf.function(jit_compile=True),
    "unknown shapes": tf.function(
        input_signature=[tf.TensorSpec([None, None], spec.dtype) for spec in SPECS]
    ),
    "unknown ranks": tf.function(
        input_signature=[tf.TensorSpec(None, spec.dtype) for spec in SPECS]
    ),
}
INPUTS = tf.constant(X), tf.constant(IDS)


def refusal(case, *contexts):
    words = [case.refuses[name] for name in contexts if name in case.refuses]
    errors = TypeError, ValueError, RuntimeError  # The last is Keras's, around ours.
    return pytest.raises(errors, match=words[0]) if words else contextlib.nullcontext()


def jacobians(case):
    """By the table and by `x`."""
    table, x = wide(TABLE), wide(X)
    by_table = slopes(lambda moved: case.formula(moved, x, IDS), table)
    return by_table, slopes(lambda moved: case.formula(table, moved, IDS), x)


def assert_gradients(case, grads):
    """They are those of the sum of the results' squares."""
    upstream = 2 * case.formula(wide(TABLE), wide(X), IDS)
    for grad, jacobian in zip(grads, jacobians(case), strict=True):
        expected = np.tensordot(upstream, jacobian, upstream.ndim)
        dense = tf.convert_to_tensor(grad) if isinstance(grad, tf.IndexedSlices) else grad
        assert_close(dense, expected, CLOSE)


def with_gradients(table, function):
    def call(x, ids):
        with tf.GradientTape() as tape:
            tape.watch(x)
            result = function(x, ids)
            total = tf.reduce_sum(result**2)
        return result, tape.gradient(total, [table, x])

    return call


def test_table_has_every_public_name():
    """Optimizers and rules have a table of their own, in support/cases.py."""
    others = {"callbacks", "optimizers", "raw_ops", "train", "rule", "compare", "explain"}
    others |= {"losses.get", "losses.deserialize", "scatter_add"}  # They lead to names that it has.
    # These give one number for a batch. tests/nn/retrieval runs them in each context.
    others |= {"metrics", "layers.Retrieval", "keras2.layers.Retrieval"}
    names = set()
    for name in {*tf_ops.__all__, "keras2.layers"} - others:
        try:
            names |= {
                f"{name}.{each}" for each in importlib.import_module(f"tf_ops.{name}").__all__
            }
        except ModuleNotFoundError:
            names.add(name)
    assert names - others == {*CASES, "fuse_head", "accelerate"}


def test_docs_have_every_cell_that_cannot_work():
    page = re.sub(r"\s+", " ", (ROOT / "docs/troubleshooting.md").read_text())
    assert [w for case in CASES.values() for w in case.refuses.values() if w not in page] == []


@pytest.mark.parametrize("how", WRAPPERS)
@pytest.mark.parametrize("name", CASES)
def test_value_and_gradients(name, how):
    case = CASES[name]
    table, function = case.make()
    with refusal(case, how):
        if case.written:
            result = WRAPPERS[how](function)(*INPUTS)
            assert_close(table, case.written(wide(TABLE), X, IDS), CLOSE)
        else:
            result, grads = WRAPPERS[how](with_gradients(table, function))(*INPUTS)
            assert_gradients(case, grads)
        assert_close(result, case.formula(wide(TABLE), wide(X), IDS), CLOSE)


@contextlib.contextmanager
def ops_that_run():
    found = set()
    with context.collect_graphs(optimized=True) as graphs:
        yield found
    for graph in graphs:
        functions = graph.library.function
        found |= {node.op for node in (*graph.node, *(n for f in functions for n in f.node_def))}


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("name", CASES)
def test_function_runs_our_kernels_with_and_without_a_tape_around_it(name):
    case = CASES[name]
    table, function = case.make()
    function = tf.function(function)
    with ops_that_run() as ops:
        function(*INPUTS)
    assert any(op.startswith("TfOps>") for op in ops)
    assert not ops & {"ResourceScatterAdd", "Exp", "Unique"}  # Stock's way, or one for a gradient.
    if case.written:
        return
    with ops_that_run() as ops:
        assert_gradients(case, with_gradients(table, function)(*INPUTS)[1])
    assert any(re.fullmatch(r"TfOps>.*Grad.*", op) for op in ops)


@pytest.mark.parametrize("name", WITH_GRADIENT)
def test_gradient_uses_what_the_function_saw(name):
    table, function = CASES[name].make()
    with tf.GradientTape() as tape:
        tape.watch(INPUTS[0])
        total = tf.reduce_sum(tf.function(function)(*INPUTS) ** 2)
    table.assign_add(np.ones_like(TABLE))
    assert_gradients(CASES[name], tape.gradient(total, [table, INPUTS[0]]))


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].function])
def test_session_runs_our_kernels(name):
    case, metadata = CASES[name], tf.compat.v1.RunMetadata()
    options = tf.compat.v1.RunOptions(output_partition_graphs=True)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        table, function = case.make()
        x = tf.compat.v1.placeholder(tf.float32, [None, WIDTH])
        result = function(x, tf.constant(IDS))
        session.run(tf.compat.v1.global_variables_initializer())
        value = session.run(result, {x: X}, options, metadata)
        assert_close(value, case.formula(wide(TABLE), wide(X), IDS), CLOSE)
        assert 'op: "TfOps>' in str(metadata.partition_graphs)
        if not case.written:  # The Session takes these nodes as an extension of its graph.
            grads = map(tf.convert_to_tensor, tf.gradients(tf.reduce_sum(result**2), [table, x]))
            assert_gradients(case, session.run(list(grads), {x: X}))


@pytest.mark.sampled
@pytest.mark.parametrize("how", ["eager", "function"])
@pytest.mark.parametrize("name", WITH_GRADIENT)
def test_forward_mode(name, how, random):
    table, function = CASES[name].make()
    tangents = [random.normal(size=each.shape).astype(np.float32) for each in (TABLE, X)]

    def tangent(x, ids):
        with tf.autodiff.ForwardAccumulator([table, x], list(map(tf.constant, tangents))) as mode:
            return mode.jvp(function(x, ids))

    pairs = zip(jacobians(CASES[name]), tangents, strict=True)
    expected = sum(np.tensordot(jacobian, along, 2) for jacobian, along in pairs)
    assert_close(WRAPPERS[how](tangent)(*INPUTS), expected, CLOSE)


@pytest.mark.parametrize("name", WITH_GRADIENT)
def test_vectorized_map_gives_each_examples_gradient(name):
    table, function = CASES[name].make()

    def of_one(example):
        with tf.GradientTape() as tape:
            result = function(*(part[None] for part in example))
        return tf.convert_to_tensor(tape.gradient(result, table))

    expected = jacobians(CASES[name])[0].reshape(len(X), -1, ROWS, WIDTH).sum(1)
    assert_close(tf.vectorized_map(of_one, INPUTS), expected, CLOSE)


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore:The model does not have any", "ignore:.*unbuilt state")
@pytest.mark.parametrize("replicas", ["alone", "mirrored"])
@pytest.mark.parametrize("form", ["functional", "subclassed"])
@pytest.mark.parametrize("version", KERASES)
@pytest.mark.parametrize("name", CASES)
def test_fit(name, version, form, replicas, mirrored):
    case, stock = CASES[name], KERASES[version]

    def loss(table):
        return np.mean(case.formula(table, wide(X), IDS) ** 2)

    def squares(_, result):
        return tf.reduce_mean(tf.reshape(result, [tf.shape(result)[0], -1]) ** 2, 1)

    with refusal(case, version, replicas):
        with mirrored.scope() if replicas == "mirrored" else contextlib.nullcontext():
            model = model_of(stock, form, case.as_layer(stock))
            model.compile(stock.optimizers.SGD(1.0), squares, jit_compile=False)
        history = model.fit((X, IDS), np.zeros([len(X)]), shuffle=False, verbose=0).history
        table = wide(TABLE)
        after = case.written(table, X, IDS) if case.written else table - slopes(loss, table)
        assert_close(model.get_weights()[0], after, CLOSE)
        assert_close(history["loss"], [loss(table)], CLOSE)


@pytest.mark.parametrize("name", CASES)
def test_table_is_freed(name):
    def use():
        table, function = CASES[name].make()
        tf.function(function if CASES[name].written else with_gradients(table, function))(*INPUTS)
        return weakref.ref(table.handle)

    handle = use()
    gc.collect()
    assert handle() is None


class Classifier(keras.Model):
    def __init__(self, head):
        super().__init__()
        self.head = head

    def call(self, x):
        return self.head(x)


@pytest.mark.sampled
@pytest.mark.parametrize("how", ["eager", "function", "xla", "mirrored"])
@pytest.mark.parametrize("form", ["functional", "subclassed"])
@pytest.mark.parametrize("convert", ["fuse_head", "accelerate"])
def test_fit_of_a_converted_model(convert, form, how, mirrored):
    """These take a Keras model, so their contexts are those of `fit`."""
    with mirrored.scope() if how == "mirrored" else contextlib.nullcontext():
        head, x = keras.layers.Dense(ROWS, use_bias=False), keras.Input([WIDTH])
        model = keras.Model(x, head(x)) if form == "functional" else Classifier(head)
        model(X)
        head.set_weights([TABLE.T])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        settings = {"run_eagerly": how == "eager", "jit_compile": how == "xla"}
        model.compile(keras.optimizers.SGD(1.0), loss, **settings)
        getattr(tf_ops, convert)(model)
    model.fit(X, IDS[:, 0], verbose=0)
    slope = slopes(lambda table: hard_loss(table, wide(X), IDS).mean(), wide(TABLE))
    assert_close(head.kernel.numpy().T, TABLE - slope, CLOSE)
