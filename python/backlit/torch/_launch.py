"""Runs the core's entry points on PyTorch's tensors, streams, threads and allocator.

The launcher does that in C++. Tensors are examined here only if it cannot take them as they are.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from backlit import _core
from backlit._operators import OPERATORS, Names, Operator, dtype_name
from backlit.torch import _internals

_DTYPES = {name: getattr(torch, name) for name in _core.DTYPES}


def _parts_of_torch() -> dict[str, Any]:
    """What the launcher calls."""
    return {
        "to_dlpack": torch.to_dlpack,  # type: ignore[attr-defined]
        "dtypes": _DTYPES,
        "dense_copy": _dense_copy,
        "empty_on_cpu": _internals.allocator("cpu"),
        "empty_on_cuda": _internals.allocator("cuda"),
        "current_device": torch.cuda.current_device,
        "current_stream": _internals.stream_getter(),
        "threads": torch.get_num_threads,
        "is_deterministic": torch.are_deterministic_algorithms_enabled,
    }


_dense_copy = partial(torch.clone, memory_format=torch.contiguous_format)


@cache
def _launcher() -> _core.Launcher:
    return _core.Launcher(_parts_of_torch())


def run(
    entry_point: str, tensors: dict[str, Tensor], options: dict[str, Any], outputs: Names
) -> dict[str, Tensor]:
    """Makes the `outputs`. Tensors that are not dense are replaced in `tensors` by copies."""
    results = _launcher().run(entry_point, tensors, options, outputs)
    return _run_prepared(entry_point, tensors, options, outputs) if results is None else results


def fill(
    entry_point: str, inputs: dict[str, Tensor], options: dict[str, Any], written: dict[str, Tensor]
) -> None:
    """Runs an entry point that writes to the caller's tensors."""
    tensors = inputs | written
    run(entry_point, tensors, options, ())
    for name, tensor in written.items():
        if tensors[name] is not tensor:
            tensor.copy_(tensors[name])


def placeholders(
    operator: Operator, inputs: Mapping[str, Tensor], options: dict[str, Any], outputs: Names
) -> dict[str, Tensor]:
    """The operator's outputs, unfilled. The inputs need hold no data."""
    device = _common_device(operator.name, inputs)
    return {
        name: torch.empty(shape, dtype=_DTYPES[dtype], device=device)
        for name, (shape, dtype) in operator.output_specs(inputs, options, outputs).items()
    }


def _common_device(operation: str, tensors: Mapping[str, Tensor]) -> torch.device:
    remaining = iter(tensors.items())
    first, tensor = next(remaining)
    device = tensor.device
    for name, tensor in remaining:
        if tensor.device != device:
            raise _core.ArgumentError(
                f"{operation}: `{name}` must be on {device} like `{first}`, "
                f"but is on {tensor.device}"
            )
    return device


def _run_prepared(
    entry_point: str, tensors: dict[str, Tensor], options: dict[str, Any], outputs: Names
) -> dict[str, Tensor]:
    """Refuses what the core cannot take, and replaces any tensor that is not dense by a copy."""
    device = _common_device(entry_point, tensors)
    for name, tensor in tensors.items():
        if _launcher().takes(tensor):
            continue
        must = f"{entry_point}: `{name}` must be"
        if device.type not in ("cpu", "cuda"):
            raise _core.ArgumentError(f"{must} on the CPU or a CUDA device, but is on {device}")
        if tensor.layout != torch.strided:
            raise _core.ArgumentError(f"{must} a dense tensor, but has layout {tensor.layout}")
        dtype_name(entry_point, name, tensor.dtype)
        if entry_point in OPERATORS:
            # An expanded view costs nothing to make, and may be past every limit.
            OPERATORS[entry_point].check(tensors, options, outputs)
        tensors[name] = _dense_copy(tensor)

    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        results = _launcher().run(entry_point, tensors, options, outputs)
    if results is None:  # PyTorch calls other makers' GPUs "cuda" too.
        raise _core.ArgumentError(f"{entry_point}: backlit cannot read the tensors on {device}")
    return results
