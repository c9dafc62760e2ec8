"""XLA and GPU matters beyond the parity tests, which take the backend as a parameter."""

import subprocess

import numpy as np
import pytest
import tensorflow as tf
from support.keras_training import assert_same
from support.processes import python
from support.reference import ONE_STEP, sample
from tensorflow.python.framework import kernels

from tf_ops import nn, optimizers, raw_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.runtime import library

OPS = [name for name in dir(raw_ops) if name[0].isupper()]


def kernel_of(name, device):
    registered = kernels.get_registered_kernels_for_op(f"TfOps>{name}").kernel
    return next((kernel for kernel in registered if kernel.device_type == device), None)


@pytest.mark.parametrize("name", OPS)
def test_registrations(name):
    takes_refs = name.startswith(("Apply", "SparseApply", "ScatterAdd"))
    is_on_host, is_cpu_only = name == "SparseToBags", name.startswith(("IdMap", "Product"))
    assert kernel_of(name, "CPU") is not None
    for device in ("XLA_CPU_JIT", "XLA_GPU_JIT"):
        lacks_xla = takes_refs or "ResourceSparse" in name or is_on_host or is_cpu_only
        assert (kernel_of(name, device) is None) == lacks_xla
    gpu = kernel_of(name, "GPU")
    assert (gpu is not None) == (library.HAS_CUDA and not takes_refs and not is_cpu_only)
    if gpu is not None and is_on_host:
        assert len(gpu.host_memory_arg) == 6
    elif gpu is not None:  # Anything else in host memory would make the step wait for the device.
        resources = [
            arg for arg, is_resource in private_tf.op_inputs(f"TfOps>{name}") if is_resource
        ]
        sizes = ["rows"] if name == "EmbeddingBagGrad" else []
        assert list(gpu.host_memory_arg) == resources + sizes


def test_library_needs_no_cuda_symbol_from_outside():
    """`tensorflow-cpu` has none, and a GPU TensorFlow's may be of another CUDA version."""
    needed = subprocess.check_output(["nm", "-D", "--undefined-only", library.PATH], text=True)
    assert "tensorflow" in needed
    assert [line for line in needed.splitlines() if "cuda" in line.lower()] == []


def test_late_import_and_auto_clustering():
    python(
        "tests/support/late_import.py", TF_XLA_FLAGS="--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_index_out_of_range_is_skipped_under_xla(lazy):
    var, optimizer = tf.Variable(tf.zeros([3, 2])), optimizers.SGD(1.0, momentum=0.5, lazy=lazy)
    optimizer.build([var])
    step = tf.function(
        lambda ids: optimizer.apply([tf.IndexedSlices(tf.ones([4, 2]), ids)], [var]),
        jit_compile=True,
    )
    step(tf.constant([3, 1, -1, 1]))
    np.testing.assert_array_equal(var, [[0, 0], [-2, -2], [0, 0]])


def test_index_out_of_range_adds_nothing_to_a_norm_under_xla():
    var, optimizer = tf.Variable(tf.zeros([3, 1])), optimizers.SGD(1.0, clipnorm=1.0)
    optimizer.build([var])
    grad = tf.IndexedSlices(tf.constant([[9.0], [2.0], [9.0]]), tf.constant([3, 1, -1]))
    tf.function(lambda grad: optimizer.apply([grad]), jit_compile=True)(grad)
    np.testing.assert_array_equal(var, [[0], [-1], [0]])


@pytest.mark.parametrize("options", [{}, {"lazy": True}, {"clipnorm": 0.5}])
def test_number_of_slices_may_depend_on_the_data_under_xla(options):
    def result(xla):
        var, optimizer = tf.Variable(tf.ones([6, 2])), optimizers.AdamW(0.1, **options)
        optimizer.build([var])

        @tf.function(jit_compile=xla)
        def step(ids):
            ids = tf.boolean_mask(ids, ids != 5)
            optimizer.apply([tf.IndexedSlices(tf.gather(var, ids), ids)], [var])

        step(tf.constant([3, 5, 1, 5, 3]))
        return [var, *optimizer.variables]

    assert_same(result(True), result(False), ONE_STEP[tf.float32])


def test_number_of_examples_may_depend_on_the_data_under_xla(random):
    def loss(logits, labels):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            kept = tf.where(labels > 0)[:, 0]
            losses = nn.sparse_softmax_cross_entropy_with_logits(
                tf.gather(labels, kept), tf.gather(logits, kept)
            )
            value = tf.reduce_mean(losses)
        return value, tf.convert_to_tensor(tape.gradient(value, logits))

    inputs = sample((5, 4), random), tf.constant([1, 0, 3, 0, 2])
    assert_same(tf.function(loss, jit_compile=True)(*inputs), loss(*inputs), ONE_STEP[tf.float32])
