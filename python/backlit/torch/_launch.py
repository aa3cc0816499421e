"""Runs the core's entry points on PyTorch's tensors, streams, threads and allocator.

On a small scene this takes longer than the kernels do. Asking a tensor for anything costs about a
thousand instructions, so each is asked once, and a new one only for its address.
"""

from collections.abc import Callable, Mapping
from functools import cache

import torch
from torch import Tensor

from backlit import _core
from backlit._operators import Operator, Options, dtype_code

#: An array as the core takes it: name, address, dtype and shape.
_Described = tuple[str, int, int, tuple[int, ...]]

_DTYPES = {name: getattr(torch, name) for name in _core.DTYPES}
_DTYPE_CODES = {_DTYPES[name]: code for name, code in _core.DTYPES.items()}

#: The elements past which a copy takes far longer than checking the call. An expanded view costs
#: nothing to make, and may be past every limit.
_LONG_COPY = 1 << 24


def forward(
    operator: Operator,
    inputs: dict[str, Tensor],
    options: Options,
    allocate: Callable[..., Tensor] = torch.empty,
) -> dict[str, Tensor]:
    """The operator's outputs. Inputs that are not dense are replaced in `inputs` by copies."""
    device = _common_device(operator.name, inputs)
    described = _describe(operator.name, inputs, lambda: operator.check(inputs, options))
    outputs = {}
    for name, (shape, dtype) in operator.outputs(inputs, options).items():
        dtype = _DTYPES.get(dtype, dtype)
        # Sizes are parsed twice as fast by keyword.
        outputs[name] = output = allocate(size=shape, dtype=dtype, device=device)
        described.append((name, output.data_ptr(), _DTYPE_CODES[dtype], shape))
    _run(operator.name, described, options, device)
    return outputs


def backward(
    operator: Operator, arrays: dict[str, Tensor], options: Options, wanted: list[str]
) -> dict[str, Tensor]:
    """The gradients of the `wanted` inputs, from the arrays that the adjoint takes."""
    described = _describe(operator.name, arrays)
    gradients = {}
    for name, _, dtype, shape in described[:]:
        if name in wanted:
            gradients[name] = gradient = torch.empty_like(arrays[name])
            described.append(("grad_" + name, gradient.data_ptr(), dtype, shape))
    _run(operator.name + "_backward", described, options, gradient.device)
    return gradients


def fill(entry_point: str, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> None:
    """Runs an entry point that has no options, on outputs that the caller allocated."""
    arrays = inputs | outputs
    device = _common_device(entry_point, arrays)
    _run(entry_point, _describe(entry_point, arrays), {}, device)
    for name, output in outputs.items():
        if arrays[name] is not output:
            output.copy_(arrays[name])


def placeholders(
    operator: Operator, inputs: Mapping[str, Tensor], options: Options
) -> list[Tensor]:
    """The operator's outputs, unfilled, for inputs that hold no data."""
    device = _common_device(operator.name, inputs)
    return [
        torch.empty(shape, dtype=_DTYPES.get(dtype, dtype), device=device)
        for shape, dtype in operator.outputs(inputs, options).values()
    ]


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


def _describe(
    operation: str, arrays: dict[str, Tensor], check: Callable[[], None] | None = None
) -> list[_Described]:
    """Replaces any tensor that is not dense, which is how the core reads them, by a copy."""
    described: list[_Described] = []
    for name, tensor in arrays.items():
        if not tensor.is_contiguous() or (address := tensor.data_ptr()) % 16 or tensor.is_neg():
            if check is not None and tensor.numel() > _LONG_COPY:
                check()
            arrays[name] = tensor = tensor.clone(memory_format=torch.contiguous_format)
            address = tensor.data_ptr()
        dtype = _DTYPE_CODES.get(tensor.dtype) or dtype_code(operation, name, tensor.dtype)
        described.append((name, address, dtype, tensor.shape))
    return described


def _run(
    entry_point: str, arrays: list[_Described], options: Options, device: torch.device
) -> None:
    deterministic = torch.are_deterministic_algorithms_enabled()
    kind, index = _kind_and_index(device)
    if kind == "cpu":
        threads = torch.get_num_threads()
        _core.run(entry_point, arrays, options, -1, 0, threads, deterministic, None)
        return
    if kind != "cuda":
        raise _core.ArgumentError(
            f"{entry_point}: `{arrays[0][0]}` must be on the CPU or a CUDA device, "
            f"but is on {device}"
        )

    # Scratch is freed on return; PyTorch reuses it only for work that comes later on this stream.
    scratch = []

    def take(size: int) -> int:
        scratch.append(torch.empty(size=(size,), dtype=torch.uint8, device=device))
        return scratch[-1].data_ptr()

    stream = torch._C._cuda_getCurrentRawStream(index)
    _core.run(entry_point, arrays, options, index, stream, 0, deterministic, take)


@cache
def _kind_and_index(device: torch.device) -> tuple[str, int]:
    return device.type, device.index
