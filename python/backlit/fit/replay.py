"""Runs the same work again and again from a CUDA graph, since launching it takes longer."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

_R = TypeVar("_R")

#: Each input of the work, as pieces to be stacked. They may still be on the host.
Pieces = Mapping[str, Sequence[Tensor]]
Work = Callable[[dict[str, Tensor]], _R]

# An old graph's memory lies idle until PyTorch's cache is emptied, which takes several steps' time.
_MOST_IDLE_BYTES = 2**30


class _Graph(NamedTuple, Generic[_R]):
    graph: torch.cuda.CUDAGraph
    inputs: dict[str, Tensor]
    results: _R


class Replay(Generic[_R]):
    """Captures work the second time that it comes. Results last until the next call."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._seen: set[Hashable] = set()
        self._graphs: dict[Hashable, _Graph[_R]] = {}

    def forget(self) -> None:
        """For when the work has changed, or any tensor that it reads besides its inputs."""
        self._seen.clear()
        self._graphs.clear()

    def __call__(self, key: Hashable, work: Work[_R], pieces: Pieces) -> _R:
        """Calls with equal keys must do the same, on inputs of the same shapes."""
        if key not in self._seen:
            self._seen.add(key)
            return work(stack(pieces, self._device))
        if key not in self._graphs:
            self._graphs[key] = self._capture(work, pieces)
        graph, inputs, results = self._graphs[key]
        for name, parts in pieces.items():
            if len(parts) == 1:
                inputs[name].copy_(parts[0], non_blocking=True)
            else:
                torch.stack(_moved(parts, self._device), out=inputs[name])
        graph.replay()
        return results

    def _capture(self, work: Work[_R], pieces: Pieces) -> _Graph[_R]:
        memory = torch.cuda.memory_stats_as_nested_dict(self._device)
        held, used = (memory[f"{kind}_bytes"]["all"]["current"] for kind in ("reserved", "active"))
        if held - used > _MOST_IDLE_BYTES:
            torch.cuda.empty_cache()
        inputs = {name: each.clone() for name, each in stack(pieces, self._device).items()}
        graph = torch.cuda.CUDAGraph()
        # One runs at a time, so all can share their memory.
        pool = next((other.graph.pool() for other in self._graphs.values()), None)
        with torch.cuda.stream(self._stream):
            # Other threads, such as the viewer's, may go on using the device.
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                results = work(inputs)
            finally:
                graph.capture_end()
        return _Graph(graph, inputs, results)


def stack(pieces: Pieces, device: torch.device) -> dict[str, Tensor]:
    """The inputs, without a copy where there is one piece."""
    moved = {name: _moved(parts, device) for name, parts in pieces.items()}
    return {name: p[0][None] if len(p) == 1 else torch.stack(p) for name, p in moved.items()}


def _moved(parts: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    return [part if part.is_cuda else part.to(device, non_blocking=True) for part in parts]
