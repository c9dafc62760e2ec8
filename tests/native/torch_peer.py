"""PyTorch's nearest work to each row of gpu_speed.cc, by the row's name."""

import functools
import re

import torch
from torch.nn import functional

BERT = [30522, 512, 2, *49 * [768], *24 * [3072], *12 * [4], *111 * [1]]
CALLS = 20


class Peer:
    def __init__(self, is_tiny, compiles=False):
        """Tiny sizes run on the CPU. One that `compiles` has only the losses, by torch.compile."""
        self._is_tiny, self._compiles = is_tiny, compiles
        torch.set_default_device("cpu" if is_tiny else "cuda")

    def seconds(self, name):
        """Those that its kernels take, so Python's time does not count against PyTorch.

        None where it has nothing like the row.
        """
        step = self._step(name)
        if step is None:
            return None
        for _ in range(3):
            step()
        device = torch.get_default_device()
        wait = torch.get_device_module(device).synchronize
        wait()
        with torch.profiler.profile() as profile:
            for _ in range(CALLS):
                step()
            wait()
        work = [
            event.time_range.elapsed_us()
            for event in profile.events()
            if event.device_type.name.lower() == device.type and not event.is_user_annotation
        ]
        return 1e-6 * sum(work) / CALLS

    def _size(self, full):
        return min(full, 8) if self._is_tiny else full

    def _zipf_ids(self, count, rows):
        return (rows ** torch.rand(count, dtype=torch.float64) - 1).long() * 7919 % rows

    def _step(self, name):
        work, sizes, *_ = *name.split(", "), ""
        dtype = getattr(torch, (re.findall(r"b?float\d+|int64", name) or ["float32"])[0])
        numbers = [self._size(int(each)) for each in re.findall(r"\d+", sizes)]
        if work.endswith("loss"):
            return self._loss(*numbers, dtype, 0.01 if work == "smoothed loss" else 0.0)
        if self._compiles:
            return None
        if work in ("AdamW", "AdamW all in bfloat16", "norms"):
            return self._dense(work, dtype)
        if work == "lazy Adam" or work.startswith("scatter-add"):
            return self._sparse(work, dtype)
        if work == "lookup" or work.endswith("gradient"):
            return self._lookup(work, *numbers, dtype)
        return None

    def _dense(self, work, dtype):
        weights = [torch.rand(self._size(768 * each), dtype=dtype) for each in BERT]
        if work == "norms":
            return lambda: torch.nn.utils.get_total_norm(weights)
        for weight in weights:
            weight.grad = weight.clone()
        return torch.optim.AdamW(weights, fused=True).step

    def _sparse(self, work, dtype):
        rows, width, count = map(self._size, (1_000_000, 64, 65_536))
        table, values = (torch.rand(each, width).to(dtype) for each in (rows, count))
        ids = self._zipf_ids(count, rows)
        if work != "lazy Adam":
            return lambda: table.index_add_(0, ids, values)
        table.grad = torch.sparse_coo_tensor(ids[None], values, table.shape, check_invariants=False)
        return torch.optim.SparseAdam([table]).step

    def _loss(self, rows, classes, dtype, smoothing):
        logits = torch.rand(rows, classes, dtype=dtype, requires_grad=True)
        labels = self._zipf_ids(rows, classes)
        loss = functools.partial(functional.cross_entropy, label_smoothing=smoothing)
        if self._compiles:
            torch.compiler.reset()
            loss = torch.compile(loss)
        return lambda: torch.autograd.grad(loss(logits, labels), logits)

    def _lookup(self, work, count, length, rows, dtype):
        if work != "lookup" and dtype != torch.float32:
            return None  # Not every version has these gradients in 16 bits.
        table = torch.rand(
            rows, self._size(64), dtype=dtype, requires_grad=work.startswith("table")
        )
        weights = torch.rand(count * length, dtype=dtype, requires_grad=work.startswith("weights"))
        ids, offsets = self._zipf_ids(count * length, rows), torch.arange(count) * length
        options = {"mode": "sum", "sparse": True, "per_sample_weights": weights}
        if work == "lookup":
            return lambda: functional.embedding_bag(ids, table, offsets, **options)
        pooled = functional.embedding_bag(ids, table, offsets, **options)
        source, upstream = table if table.requires_grad else weights, torch.rand_like(pooled)

        def step():
            (grad,) = torch.autograd.grad(pooled, source, upstream, retain_graph=True)
            return grad.coalesce() if grad.is_sparse else grad  # Ours has each row once.

        return step
