"""How the benchmarks measure a call.

Device time is the sum of its kernels, fills and copies. Wall time is the median from an idle device
to an idle device. Both are in milliseconds. Memory is PyTorch's peak above the inputs.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch


def wall_time(run: Callable[[], object], cuda: bool, repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        run()
        if cuda:
            torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start)

    return statistics.median([once() for _ in range(2 + repeats)][2:])


def measure(run: Callable[[], object], cuda: bool, repeats: int) -> dict[str, Any]:
    figures: dict[str, Any] = {"wall": wall_time(run, cuda, repeats)}
    if not cuda:
        return figures

    calls = 3
    torch.cuda.reset_peak_memory_stats()
    inputs = torch.cuda.memory_allocated()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        wall_time(run, cuda, calls - 2)
    kernels = {e.key: e.self_device_time_total / (1000 * calls) for e in profile.key_averages()}
    return figures | {
        "device": sum(kernels.values()),
        "MiB": (torch.cuda.max_memory_allocated() - inputs) / 2**20,
        "kernels": {name: ms for name, ms in kernels.items() if ms > 0},
    }
