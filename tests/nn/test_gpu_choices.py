"""What the Python side chooses for a GPU, seen without one."""

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

import tf_ops
from tf_ops.python.nn import chunks
from tf_ops.python.runtime import cuda, devices

IDS = 1013  # No other tensor has this size.


def stays_on_a_gpu(op):
    """Whether a GPU kernel takes the op's dtypes, with nothing for each id in host memory."""
    if "_tf_ops" in op.node_def.attr or op.type == "Placeholder":
        return True
    for kernel in kernels.get_registered_kernels_for_op(op.type).kernel:
        fits = all(op.get_attr(c.name) in c.allowed_values.list.type for c in kernel.constraint)
        arguments = zip(op.op_def.output_arg, op.outputs, strict=False)
        on_host = any(a.name in kernel.host_memory_arg and x.shape == [IDS] for a, x in arguments)
        if kernel.device_type == "GPU" and fits and not on_host:
            return True
    return False


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="tensorflow-cpu has no GPU kernels")
@pytest.mark.parametrize("combiner", ["mean", "sqrtn"])
@pytest.mark.parametrize("learned", [False, True])
def test_weighted_ragged_ids_need_no_op_of_the_cpu(combiner, learned, monkeypatch):
    monkeypatch.setattr(devices, "is_gpu", lambda device: True)
    monkeypatch.setattr(cuda, "obstacle", lambda: None)
    table = tf.Variable(tf.ones([9, 4]))

    @tf.function
    def step(values, splits, weights):
        ids = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
        with tf.GradientTape() as tape:
            tape.watch([weights] if learned else [])
            pooled = tf_ops.nn.embedding_bag(table, ids, ids.with_values(weights), combiner, 0)
        return tape.gradient(pooled, [table, weights])

    specs = tf.TensorSpec([IDS], tf.int64), tf.TensorSpec([8], tf.int64), tf.TensorSpec([IDS])
    ops = step.get_concrete_function(*specs).graph.get_operations()
    per_id = [op for op in ops if any(x.shape == [IDS] for x in [*op.inputs, *op.outputs])]
    assert len(per_id) > 10
    assert [op.name for op in per_id if not stays_on_a_gpu(op)] == []


@pytest.mark.parametrize(
    ("classes", "on_cpu", "on_gpu"), [(1000, 2048, 2048), (32_000, 640, 2048), (2**17, 160, 1024)]
)
def test_chunks_are_larger_on_a_gpu(classes, on_cpu, on_gpu, monkeypatch):
    for is_gpu, expected in (False, on_cpu), (True, on_gpu):
        monkeypatch.setattr(devices, "is_gpu", lambda _, answer=is_gpu: answer)
        assert chunks.chunk_size(64, classes) == expected
        assert chunks.chunk_size(tf.constant(64), tf.constant(classes)) == expected
