"""The processes that share a fit under `torchrun`. Alone, a process is rank 0 of 1."""

import atexit
import os
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor

from backlit._core import ArgumentError
from backlit.scene.defaults import default_device

_GROUP_VARIABLES = ("WORLD_SIZE", "RANK", "MASTER_ADDR", "MASTER_PORT")

_last_barrier: Any = None


def count() -> int:
    return distributed.get_world_size() if _is_joined() else 1


def rank() -> int:
    return distributed.get_rank() if _is_joined() else 0


def sum_(tensor: Tensor) -> Tensor:
    """Replaces a tensor by its sum over the ranks."""
    if _is_joined():
        distributed.all_reduce(tensor)
    return tensor


def any_(flag: bool, device: torch.device) -> bool:
    return bool(sum_(torch.tensor(int(flag), device=device))) if _is_joined() else flag


def share_(tensors: Iterable[Tensor]) -> None:
    """Replaces contiguous tensors by those of rank 0."""
    for tensor in tensors if _is_joined() else ():
        distributed.broadcast(tensor.detach(), 0)


def sum_gradients(parameters: Iterable[Tensor]) -> None:
    for parameter in parameters if _is_joined() else ():
        if parameter.grad is not None:
            parameter.grad = sum_(parameter.grad.contiguous())


def meet() -> None:
    """Waits for all ranks. Call it before leaving.

    Under PyTorch 2.7, a process that ends straight after a sum can deadlock: gloo's worker needs
    the GIL to free the tensor, and holds a lock that the group's destructor wants under the GIL. A
    barrier holds on to all earlier work, so keeping the barrier leaves the workers nothing to free.
    """
    global _last_barrier
    if _is_joined():
        _last_barrier = distributed.barrier(async_op=True)
        _last_barrier.wait()


def join(device: torch.device) -> torch.device:
    """Joins the group that `torchrun` describes, if it does, and returns this rank's device."""
    # Job scripts export some of these for other programs; only all together describe a group.
    if not all(os.environ.get(name) for name in _GROUP_VARIABLES) or _number("WORLD_SIZE") == 1:
        return device
    if _number("RANK") >= _number("WORLD_SIZE"):
        raise ArgumentError("fit: the environment's RANK must be less than its WORLD_SIZE")
    if device.type == "cuda" and os.environ.get("LOCAL_RANK"):
        device = default_device(f"cuda:{_number('LOCAL_RANK')}")
        torch.cuda.set_device(device)
    # The group lasts as long as the process: a second one would meet the first one's addresses.
    if not _is_joined():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return device


def _number(variable: str) -> int:
    if not (text := os.environ[variable].strip()).isdecimal():
        raise ArgumentError(f"fit: the environment's {variable} must be a count, but is {text!r}")
    return int(text)


def _is_joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()
