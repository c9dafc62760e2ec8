"""PyTorch's steps, and the process that runs one of them for torch_peers.py.

This file is run as a script, so that the process holds neither TensorFlow nor tf_ops.
"""

import ctypes
import functools
import importlib
import itertools
import os
import pickle
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

torch = importlib.import_module("torch")  # It is optional, so mypy must do without it.
functional = torch.nn.functional
Step = Callable[[], object]
Slices = tuple[np.ndarray, np.ndarray]  # Ids and values.
_PR_SET_PDEATHSIG = 1


def optimizer(
    name: str, shapes: list[tuple[int, ...]], grads: list[np.ndarray | Slices], **arguments: object
) -> Step:
    weights = [0.02 * torch.randn(shape) for shape in shapes]
    for weight, grad in zip(weights, grads, strict=True):
        if isinstance(grad, tuple):
            parts = torch.tensor(grad[0])[None], torch.tensor(grad[1]), weight.shape
            weight.grad = torch.sparse_coo_tensor(*parts, check_invariants=False)
        else:
            weight.grad = torch.tensor(grad)
    return getattr(torch.optim, name)(weights, **arguments).step


def index_add(shape: tuple[int, ...], slices: Slices) -> Step:
    return functools.partial((0.02 * torch.randn(shape)).index_add_, 0, *map(torch.tensor, slices))


def fbgemm(batches: np.ndarray, rows: int, width: int, optimizer_name: str) -> Step:
    """Its fused lookup, gradient and update. `batches` has ids by step, table, bag and position.

    One of its layers keeps only one core busy, so each thread gets a layer with some of the tables.
    """
    ops = importlib.import_module("fbgemm_gpu.split_table_batched_embeddings_ops_training")
    threads = min(torch.get_num_threads(), batches.shape[1])
    torch.set_num_threads(1)

    def step_on(part: np.ndarray) -> Step:
        _, tables, batch, bag = part.shape
        layer = ops.SplitTableBatchedEmbeddingBagsCodegen(
            [(rows, width, ops.EmbeddingLocation.HOST, ops.ComputeDevice.CPU)] * tables,
            optimizer=getattr(ops.OptimType, optimizer_name),
            bounds_check_mode=ops.BoundsCheckMode.NONE,
        )
        offsets = torch.arange(tables * batch + 1) * bag
        upstream = 0.02 * torch.randn(batch, tables * width)
        ids = itertools.cycle([torch.tensor(each.ravel()) for each in part])
        return lambda: layer(next(ids), offsets).backward(upstream)

    steps = list(map(step_on, np.array_split(batches, threads, 1)))
    pool = ThreadPoolExecutor(threads)
    return lambda: list(pool.map(lambda step: step(), steps))


def _with_gradients(loss: Callable[..., Any], *arrays: np.ndarray, compiled: bool = False) -> Step:
    inputs = [torch.tensor(each, requires_grad=True) for each in arrays]
    run = torch.compile(loss) if compiled else loss
    return lambda: torch.autograd.grad(run(*inputs), inputs)


def cross_entropy(logits: np.ndarray, labels: np.ndarray, compiled: bool) -> Step:
    true = torch.tensor(labels)
    return _with_gradients(lambda x: functional.cross_entropy(x, true), logits, compiled=compiled)


def in_batch(
    vectors: list[np.ndarray], ids: np.ndarray, shares: np.ndarray, heat: float, compiled: bool
) -> Step:
    items, bias, labels = torch.tensor(ids), -torch.tensor(shares).log(), torch.arange(len(ids))

    def loss(queries: Any, candidates: Any) -> Any:
        is_hit = items[:, None] == items
        if compiled:  # Which computes this inside its pass over the scores.
            is_hit &= labels[:, None] != labels
        else:
            is_hit.fill_diagonal_(False)
        scores = torch.addmm(bias, queries / heat, candidates.T).masked_fill_(is_hit, -1e30)
        return functional.cross_entropy(scores, labels, reduction="sum")

    return _with_gradients(loss, *vectors, compiled=compiled)


def sampled(
    table: np.ndarray, labels: np.ndarray, inputs: np.ndarray, count: int, compiled: bool
) -> Step:
    """It draws its classes with repeats, which is less work than TensorFlow's sampler does."""
    classes, true = len(table), torch.tensor(labels[:, 0])

    def loss_of_rows(x: Any, rows: Any, bias: Any, drawn: Any) -> Any:
        (own, others), (own_bias, bias) = (each.split([len(true), count]) for each in (rows, bias))
        logits = torch.addmm(bias, x, others.T).masked_fill_(true[:, None] == drawn, -1e30)
        return functional.softplus(logits.logsumexp(1) - (x * own).sum(1) - own_bias).mean()

    # The compiler cannot make sparse gradients, so the lookups stay outside.
    finish = torch.compile(loss_of_rows) if compiled else loss_of_rows

    def loss(weights: Any, biases: Any, x: Any) -> Any:
        drawn = ((classes + 1) ** torch.rand(count) - 1).long().clamp(max=classes - 1)
        ids = torch.cat([true, drawn])
        expected = torch.log1p(1 / (ids + 1)) * count / np.log(classes + 1)
        rows, bias = (functional.embedding(ids, each, sparse=True) for each in (weights, biases))
        return finish(x, rows, bias[:, 0] - expected.log(), drawn)

    return _with_gradients(loss, table, np.zeros([classes, 1], np.float32), inputs)


def recall(queries: np.ndarray, catalogue: np.ndarray, ids: np.ndarray) -> Step:
    """It counts the scores that are not below the true one, in blocks that fit the cache."""
    x, items, true = map(torch.tensor, (queries, catalogue, ids))

    def step() -> object:
        own = (x * items[true]).sum(1, keepdim=True)
        ranks: Any = sum((x @ block.T).ge_(own).sum(1) for block in items.split(512))
        return (ranks <= 10).float().mean()

    return step


def _seconds(step: Step) -> float:
    start = time.perf_counter()
    _result = step()  # Freeing it does not count, here as for our own steps.
    return time.perf_counter() - start


def serve() -> None:
    """Reads which step to make. Then "s" asks for the seconds of a step, and "t" to free memory."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # So that nothing that PyTorch prints gets among the answers.
    # While stopped, this process would not notice that its parent has gone.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    torch.set_flush_denormal(True)  # As TensorFlow does.
    name, arguments, keywords = pickle.load(requests)
    step = globals()[name](*arguments, **keywords)
    del arguments
    pickle.dump(0.0, answers)
    while request := requests.read(1):
        if request == b"t":
            ctypes.CDLL(None).malloc_trim(0)
        pickle.dump(_seconds(step) if request == b"s" else 0.0, answers)


if __name__ == "__main__":
    serve()
