"""Runs the core's entry points on PyTorch's tensors, streams, threads and allocator.

The launcher does that in C++. Tensors are examined here only if it cannot take them as they are.
"""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from backlit import _core
from backlit._operators import OPERATORS, Names, Operator, dtype_name

_DTYPES = {name: getattr(torch, name) for name in _core.DTYPES}

#: The elements past which a copy takes far longer than checking the call. An expanded view costs
#: nothing to make, and may be past every limit.
_LONG_COPY = 1 << 24


def _allocator(kind: str) -> Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], Tensor]:
    """The one that compiled code uses, which takes a third of the time, if PyTorch has it."""

    def plain(size: tuple[int, ...], _: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(size, dtype=dtype, device=kind)

    return getattr(torch._C._dynamo.guards, f"_empty_strided_{kind}", plain)


_TORCH = SimpleNamespace(
    dlpack_exchange=getattr(Tensor, "__dlpack_c_exchange_api__", None),
    to_dlpack=torch._C._to_dlpack,
    dtypes=_DTYPES,
    empty_on_cpu=_allocator("cpu"),
    empty_on_cuda=_allocator("cuda"),
    current_device=getattr(torch._C, "_cuda_getDevice", None),
    current_stream=getattr(torch._C, "_cuda_getCurrentRawStream", None),
    threads=torch.get_num_threads,
    is_deterministic=torch._C._get_deterministic_algorithms,
)
_LAUNCHER = _core.Launcher(_TORCH)


def run(
    entry_point: str, tensors: dict[str, Tensor], options: dict[str, Any], outputs: Names
) -> dict[str, Tensor]:
    """Makes the `outputs`. Tensors that are not dense are replaced in `tensors` by copies."""
    results = _LAUNCHER.run(entry_point, tensors, options, outputs)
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
        if _LAUNCHER.takes(tensor):
            continue
        must = f"{entry_point}: `{name}` must be"
        if device.type not in ("cpu", "cuda"):
            raise _core.ArgumentError(f"{must} on the CPU or a CUDA device, but is on {device}")
        if tensor.layout != torch.strided:
            raise _core.ArgumentError(f"{must} a dense tensor, but has layout {tensor.layout}")
        dtype_name(entry_point, name, tensor.dtype)
        if tensor.numel() > _LONG_COPY and entry_point in OPERATORS:
            OPERATORS[entry_point].check(tensors, options, outputs)
        tensors[name] = tensor.clone(memory_format=torch.contiguous_format)

    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        results = _LAUNCHER.run(entry_point, tensors, options, outputs)
    if results is None:  # PyTorch calls other makers' GPUs "cuda" too.
        raise _core.ArgumentError(f"{entry_point}: backlit cannot read the tensors on {device}")
    return results
