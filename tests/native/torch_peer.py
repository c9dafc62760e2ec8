"""PyTorch's fused AdamW on the sizes of gpu_speed.cc, where PyTorch is installed."""

import importlib.util
import statistics

if importlib.util.find_spec("torch") is None:
    print("PyTorch is not installed.")
else:
    import torch

    sizes = [30522, 512, 2, *49 * [768], *24 * [3072], *12 * [4], *111 * [1]]
    weights = [torch.full([768 * size], 0.01, device="cuda") for size in sizes]
    for weight in weights:
        weight.grad = weight.clone()
    optimizer, times = torch.optim.AdamW(weights, fused=True), []
    for _ in range(25):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        optimizer.step()
        stop.record()
        torch.cuda.synchronize()
        times.append(start.elapsed_time(stop))
    milliseconds = statistics.median(times)
    print(f"PyTorch:{28e-6 * 768 * sum(sizes) / milliseconds:7.0f} GB/s, {milliseconds:.3f} ms")
