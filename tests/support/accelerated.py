"""Small models of stock layers for either Keras, and what their steps compute."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.eager import context

from support.reference import MANY_STEPS, assert_close
from tf_ops.python.compat.private_tf_calls import our_op_in

BOTH = {"keras3": keras, "keras2": tf_keras}
ROWS, WIDTH, BAG = 30, 4, 5


def data(count=24, seed=0):
    """Ids repeat, the last five rows go unused, and 0 pads all but the first place of a bag."""
    random = np.random.default_rng(seed)
    ids = random.integers(0, ROWS - 5, (count, BAG)) * (random.random((count, BAG)) < 0.7)
    ids[:, 0] = random.integers(1, ROWS - 5, count)
    return ids.astype("int32"), random.normal(size=(count, 1)).astype("float32")


def with_known_weights(model, seed=0):
    random = np.random.default_rng(seed)
    model.set_weights([random.normal(0, 0.5, w.shape).astype(w.dtype) for w in model.get_weights()])
    return model


def click_model(stock=keras, optimizer="adam", l2=0.05, cls=None, table=None, **compile_arguments):
    layers, ids = stock.layers, stock.Input([BAG], dtype="int32")
    regularizer = None if l2 is None else stock.regularizers.L2(l2)
    table = table or layers.Embedding(
        ROWS, WIDTH, embeddings_regularizer=regularizer, mask_zero=True, name="table"
    )
    pooled = layers.GlobalAveragePooling1D(name="pooling")(table(ids))
    model = (cls or stock.Model)(ids, layers.Dense(1, name="score")(pooled))
    model.compile(
        optimizer, "mse", **{"metrics": ["mae"], "jit_compile": False} | compile_arguments
    )
    return with_known_weights(model)


def fit(model, examples=None, epochs=2):
    examples = examples or data()
    return model.fit(*examples, batch_size=8, epochs=epochs, shuffle=False, verbose=0).history


def assert_trains_alike(ours, theirs, examples=None, tolerance=MANY_STEPS[tf.float32]):
    """In the log, in `evaluate` and in the weights."""
    examples = examples or data()
    logs = [fit(model, examples) for model in (ours, theirs)]
    assert logs[0].keys() == logs[1].keys()
    for name in logs[0]:
        assert_close(np.array(logs[0][name]), np.array(logs[1][name]), tolerance, name)
    results = [np.array(model.evaluate(*examples, verbose=0)) for model in (ours, theirs)]
    assert_close(*results, tolerance, "evaluate")
    weights = [np.concatenate([w.ravel() for w in model.get_weights()]) for model in (ours, theirs)]
    assert_close(*weights, tolerance, "weights")


def live_ops(model, examples=None):
    """The nodes of a training step that must run, and all whose values those need."""
    batch = tf.nest.map_structure(tf.constant, examples or data(8))
    graph = tf.function(model.train_step).get_concrete_function(batch).graph
    waiting, found = [*graph.control_outputs, *(each.op for each in graph.outputs)], set()
    while waiting:
        op = waiting.pop()
        if op not in found:
            found.add(op)
            waiting += [each.op for each in op.inputs]
    return found


def forms(model, shape, examples=None):
    """Whether a step computes a tensor of that shape. A read of a variable computes none."""
    computing = (
        op for op in live_ops(model, examples) if op.type not in ("ReadVariableOp", "Identity")
    )
    return any(each.shape == shape for op in computing for each in op.outputs)


def reads_whole(model):
    """Whether the graph that TensorFlow has optimized reads a table for its penalty's sake."""
    step, batch = tf.function(model.train_step), tf.nest.map_structure(tf.constant, data(8))
    with context.collect_graphs(optimized=True) as graphs:
        step(batch)
    nodes = [node for graph in graphs for node in graph.node]
    return any(x.op == "ReadVariableOp" and "PartitionedCall" in x.name for x in nodes)


def runs(model, name, examples=None):
    return any(name in our_op_in(op.node_def) for op in live_ops(model, examples))


def entry(report, part):
    (found,) = (each for each in report.entries if part in each.part)
    return found
