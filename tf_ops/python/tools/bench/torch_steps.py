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


def in_batch(
    queries: tf.Tensor, candidates: tf.Tensor, ids: tf.Tensor, shares: tf.Tensor, temperature: float
) -> dict[str, Step]:
    if not INSTALLED:
        return {}
    torch, vectors = _torch(), [_copy(x).requires_grad_() for x in (queries, candidates)]
    items, bias, labels = _copy(ids), -_copy(shares).log(), torch.arange(len(ids))

    def step() -> object:
        is_hit = (items[:, None] == items).fill_diagonal_(False)
        scores = torch.addmm(bias, vectors[0] / temperature, vectors[1].T).masked_fill_(
            is_hit, -1e30
        )
        loss = torch.nn.functional.cross_entropy(scores, labels, reduction="sum")
        return torch.autograd.grad(loss, vectors)

    return {NAME: step}


def sampled(table: tf.Tensor, labels: np.ndarray, inputs: tf.Tensor, count: int) -> dict[str, Step]:
    """It draws its classes with repeats, which is less work than TensorFlow's sampler does."""
    if not INSTALLED:
        return {}
    torch, classes = _torch(), len(table)
    given = [_copy(x).requires_grad_() for x in (table, tf.zeros([classes, 1]), inputs)]
    (weights, biases, x), true = given, torch.tensor(labels[:, 0])

    def step() -> object:
        drawn = (classes + 1) ** torch.rand(count) - 1
        ids = torch.cat([true, drawn.long().clamp(max=classes - 1)])
        expected = torch.log1p(1 / (ids + 1)) * count / np.log(classes + 1)
        rows, bias = (torch.nn.functional.embedding(ids, t, sparse=True) for t in (weights, biases))
        own, others = rows.split([len(true), count])
        own_bias, bias = (bias[:, 0] - expected.log()).split([len(true), count])
        logits = torch.addmm(bias, x, others.T).masked_fill_(
            true[:, None] == ids[len(true) :], -1e30
        )
        loss = torch.nn.functional.softplus(logits.logsumexp(1) - (x * own).sum(1) - own_bias)
        return torch.autograd.grad(loss.mean(), given)

    return {NAME: step}


def recall(queries: tf.Tensor, catalogue: tf.Tensor, ids: tf.Tensor) -> dict[str, Step]:
    """It counts the scores that are not below the true one, in blocks that fit the cache."""
    if not INSTALLED:
        return {}
    x, items, true = map(_copy, (queries, catalogue, ids))

    def step() -> object:
        own = (x * items[true]).sum(1, keepdim=True)
        ranks: Any = sum((x @ block.T).ge_(own).sum(1) for block in items.split(512))
        return (ranks <= 10).float().mean()

    return {NAME: step}
