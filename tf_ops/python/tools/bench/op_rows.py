"""Rows that time one raw op."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import tensorflow as tf

import tf_ops
from tf_ops.python.compat import private_tf
from tf_ops.python.tools.bench import torch_peers, workloads
from tf_ops.python.tools.bench.row import OURS, Row
from tf_ops.python.tools.bench.sizes import size
from tf_ops.python.tools.timing import Step

_WIDTH = 64
_HYPERS = {"lr_power": -0.5, "global_step": 10, "rho": 0.9, "beta": 0.9, "epsilon": 0.1}


def raw_op(
    module: ModuleType,
    name: str,
    shape: tuple[int, ...],
    grad: tf.Tensor,
    indices: tf.Tensor | None,
) -> Step:
    variables, arguments = {}, {}
    for position, (argument, is_resource) in enumerate(private_tf.op_inputs(name)):
        if is_resource:
            variables[argument] = tf.Variable(tf.fill(shape, 0.1 * position))
        else:
            tensors = {"grad": grad, "delta": grad, "indices": indices}
            arguments[argument] = tensors.get(argument, _HYPERS.get(argument, 0.01))
    op = getattr(module, name)

    @tf.function
    def step() -> None:
        op(**{argument: var.handle for argument, var in variables.items()}, **arguments)

    return step


def both_raw_ops(
    name: str, shape: tuple[int, ...], grad: tf.Tensor, indices: tf.Tensor | None
) -> dict[str, Step]:
    modules = {OURS: tf_ops.raw_ops, "tf.raw_ops": tf.raw_ops}
    return {key: raw_op(module, name, shape, grad, indices) for key, module in modules.items()}


def sized(name: str, elements: int) -> dict[str, Step]:
    """A sparse op gets a gradient of that size, for a table four times as large."""
    count = size(elements // _WIDTH, 4)
    rows = 4 * count if "Sparse" in name else count
    indices = tf.constant(workloads.zipf_ids(rows, (count,))) if "Sparse" in name else None
    return both_raw_ops(name, (rows, _WIDTH), workloads.normal((count, _WIDTH)), indices)


def sparse_adagrad() -> dict[str, Step]:
    workload = workloads.sparse()
    (shape,), (grad,) = workload.shapes, workload.grads
    return both_raw_ops("ResourceSparseApplyAdagradV2", shape, grad.values, grad.indices)


def scatter_add() -> dict[str, Step]:
    workload = workloads.sparse()
    (grad,) = workload.grads

    def contestant(function: Any) -> Step:
        (table,) = workload.variables()

        @tf.function
        def step() -> None:
            function(table, grad.indices, grad.values)

        return step

    return {
        OURS: contestant(tf_ops.scatter_add),
        "TensorFlow": contestant(tf.compat.v1.scatter_add),
        **torch_peers.index_add(workload),
    }


def rows() -> Iterator[Row]:
    yield Row("ResourceSparseApplyAdagradV2, sparse", sparse_adagrad, {"tf.raw_ops": 2})
    yield Row("scatter_add, sparse", scatter_add, {"TensorFlow": 2})
    for name in dir(tf_ops.raw_ops):
        if name.startswith("Resource") and "Apply" in name and hasattr(tf.raw_ops, name):
            for label, elements in (("1 K", 1 << 10), ("128 K", 1 << 17), ("16 M", 1 << 24)):
                contestants = partial(sized, name, elements)
                yield Row(f"raw {name}, {label}", contestants, {"tf.raw_ops": 0.95}, brief=True)
