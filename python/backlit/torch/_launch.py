"""Runs the core's entry points on PyTorch's tensors, streams, threads and allocator."""

from collections.abc import Mapping

import torch
from torch import Tensor

from backlit import _core
from backlit._operators import Operator, Options, dtype_code

_DTYPES = {name: getattr(torch, name) for name in _core.DTYPES}
_DTYPE_CODES = {_DTYPES[name]: code for name, code in _core.DTYPES.items()}


def forward(
    operator: Operator, inputs: Mapping[str, Tensor], options: Options
) -> dict[str, Tensor]:
    """The operator's outputs, for inputs that are `dense`."""
    device = common_device(operator.name, inputs)
    outputs = allocate(operator, inputs, options, device)
    run(operator.name, {**inputs, **outputs}, options, device)
    return outputs


def allocate(
    operator: Operator, inputs: Mapping[str, Tensor], options: Options, device: torch.device
) -> dict[str, Tensor]:
    """The operator's outputs, not yet filled."""
    # Sizes are parsed twice as fast by keyword.
    return {
        name: torch.empty(size=shape, dtype=_DTYPES.get(dtype, dtype), device=device)
        for name, (shape, dtype) in operator.outputs(inputs, options).items()
    }


def backward(
    operator: Operator, arrays: Mapping[str, Tensor], options: Options, wanted: list[str]
) -> list[Tensor]:
    """The gradients of the `wanted` inputs, from the `dense` arrays that the adjoint takes."""
    gradients = {f"grad_{name}": torch.empty_like(arrays[name]) for name in wanted}
    run(f"{operator.name}_backward", {**arrays, **gradients}, options, arrays[wanted[0]].device)
    return list(gradients.values())


def dense(tensor: Tensor) -> Tensor:
    """The tensor in the layout that the core reads: itself, if it is so already."""
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0 and not tensor.is_neg():
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def common_device(operation: str, tensors: Mapping[str, Tensor]) -> torch.device:
    """The one device that holds the tensors, all of which have dtypes that the core knows."""
    first = next(iter(tensors))
    device = tensors[first].device
    for name, tensor in tensors.items():
        if tensor.device != device:
            raise _core.ArgumentError(
                f"{operation}: `{name}` must be on {device} like `{first}`, "
                f"but is on {tensor.device}"
            )
        if tensor.dtype not in _DTYPE_CODES:
            dtype_code(operation, name, tensor.dtype)  # Raises.
    return device


def run(
    entry_point: str, arrays: Mapping[str, Tensor], options: Options, device: torch.device
) -> None:
    described = [(name, t.data_ptr(), _DTYPE_CODES[t.dtype], t.shape) for name, t in arrays.items()]
    deterministic = torch.are_deterministic_algorithms_enabled()
    kind = device.type
    if kind == "cpu":
        threads = torch.get_num_threads()
        _core.run(entry_point, described, options, -1, 0, threads, deterministic, None)
        return
    if kind != "cuda":
        raise _core.ArgumentError(
            f"{entry_point}: `{next(iter(arrays))}` must be on the CPU or a CUDA device, "
            f"but is on {device}"
        )

    # Scratch is freed on return; PyTorch reuses it only for work that comes later on this stream.
    scratch = []

    def take(size: int) -> int:
        scratch.append(torch.empty(size, dtype=torch.uint8, device=device))
        return scratch[-1].data_ptr()

    stream = torch._C._cuda_getCurrentRawStream(device.index)
    _core.run(entry_point, described, options, device.index, stream, 0, deterministic, take)
