"""PyTorch's steps on the same numbers. PyTorch is optional: without it, these make no steps."""

import importlib.util
import itertools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from tf_ops.python.runtime import library
from tf_ops.python.tools.bench.workloads import Workload
from tf_ops.python.tools.timing import Step

NAME, FBGEMM = "PyTorch", "FBGEMM"
INSTALLED = importlib.util.find_spec("torch") is not None


def _torch() -> ModuleType:
    torch = importlib.import_module("torch")
    torch.set_num_threads(library.num_threads())
    return torch


def _copy(tensor: Any) -> Any:
    return _torch().tensor(tensor.numpy())


def optimizer(name: str, **arguments: object) -> Callable[[Workload], Step]:
    def contestant(workload: Workload) -> Step:
        torch = _torch()
        weights = [_copy(var) for var in workload.variables()]
        for weight, grad in zip(weights, workload.grads, strict=True):
            if isinstance(grad, tf.IndexedSlices):
                parts = _copy(grad.indices)[None], _copy(grad.values), weight.shape
                weight.grad = torch.sparse_coo_tensor(*parts, check_invariants=False)
            else:
                weight.grad = _copy(grad)
        return getattr(torch.optim, name)(weights, **arguments).step

    return contestant


def index_add(workload: Workload) -> dict[str, Step]:
    if not INSTALLED:
        return {}
    (grad,) = workload.grads
    table, ids, values = map(_copy, (*workload.variables(), grad.indices, grad.values))
    return {NAME: lambda: table.index_add_(0, ids, values)}


def cross_entropy(logits: tf.Tensor, labels: tf.Tensor) -> dict[str, Step]:
    if not INSTALLED:
        return {}
    torch, x, y = _torch(), _copy(logits).requires_grad_(), _copy(labels)
    return {NAME: lambda: torch.autograd.grad(torch.nn.functional.cross_entropy(x, y), x)}


def fbgemm(batches: np.ndarray, rows: int, width: int, optimizer_name: str) -> dict[str, Step]:
    """Its fused lookup, gradient and update. `batches` has ids by step, table, bag and position."""
    if not INSTALLED or importlib.util.find_spec("fbgemm_gpu") is None:
        return {}
    torch = _torch()
    ops = importlib.import_module("fbgemm_gpu.split_table_batched_embeddings_ops_training")
    _, tables, batch, bag = batches.shape
    specs = [(rows, width, ops.EmbeddingLocation.HOST, ops.ComputeDevice.CPU)] * tables
    layer = ops.SplitTableBatchedEmbeddingBagsCodegen(
        specs, optimizer=getattr(ops.OptimType, optimizer_name)
    )
    offsets = torch.arange(tables * batch + 1) * bag
    upstream = 0.02 * torch.randn(batch, tables * width)
    ids = itertools.cycle([torch.tensor(each.ravel()) for each in batches])
    return {FBGEMM: lambda: layer(next(ids), offsets).backward(upstream)}
