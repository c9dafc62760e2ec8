"""Imports tf_ops after graphs have run and compiled. Run with auto-clustering on."""

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
tf.function(tf.square, jit_compile=True)(tf.constant(2.0))

import tf_ops  # noqa: E402


def descend(var, grad):
    return tf_ops.raw_ops.ResourceApplyGradientDescent(var=var.handle, alpha=0.5, delta=grad)


var = tf.Variable([4.0])
tf.function(lambda: descend(var, [2.0]) and None, jit_compile=True, autograph=False)()
assert var.numpy() == 3

with tf.Graph().as_default(), v1.Session() as session:
    var, reads = v1.Variable([16.0, 32.0], use_resource=True), []
    last = tf.no_op()
    for _ in range(3):
        with tf.control_dependencies([last]):
            reads.append(tf.sqrt(tf.square(var.read_value())))
        last = descend(var, reads[-1])
    with tf.control_dependencies([last]):
        reads.append(var.read_value() + 0)
    session.run(var.initializer)
    metadata, options = v1.RunMetadata(), v1.RunOptions(output_partition_graphs=True)
    for start in (16, 2):
        seen = session.run(reads, options=options, run_metadata=metadata)
        np.testing.assert_array_equal(seen, np.outer(start / 2 ** np.arange(4), [1, 2]))

nodes = [node for graph in metadata.partition_graphs for node in graph.node]
assert any(node.op == "_XlaRun" for node in nodes), "no cluster formed"
assert not any(node.op.startswith("TfOps>") for node in nodes), "the updates are not in it"
