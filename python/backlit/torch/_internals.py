"""Every private name of PyTorch's that backlit uses. None is looked up before it is needed.

Most only save time, and a public name stands in if they are gone. Those of `below_autograd`,
`with_tangents` and `record_one_level` have no public equal; only `torch.func` and forward mode need
them.
"""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

_Allocator = Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], Tensor]


def is_intercepting() -> bool:
    """Whether a transform, a dispatch mode or forward mode may have to see each op.

    If not, a call skips the dispatcher, which takes several times as long as the rest of it.
    """
    try:
        return (
            torch._C._are_functorch_transforms_active()
            or torch._C._len_torch_dispatch_stack() > 0
            or forward_ad._current_level >= 0
        )
    except AttributeError:
        return True


def is_transforming() -> bool:
    """Whether this runs under a transform of `torch.func`."""
    try:
        return torch._C._are_functorch_transforms_active()
    except AttributeError:
        return False


def is_forward_mode() -> bool:
    """Whether tensors may carry tangents."""
    return getattr(forward_ad, "_current_level", 0) >= 0


def allocator(kind: str) -> _Allocator:
    """That of compiled code, which takes a third of the time."""

    def public(size: tuple[int, ...], stride: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty_strided(size, stride, dtype=dtype, device=kind)

    found: _Allocator = _find(f"_C._dynamo.guards._empty_strided_{kind}", public)
    return found


def stream_getter() -> Callable[[int], int]:
    """It gives a device's current `cudaStream_t`, without making a `torch.cuda.Stream`."""

    def public(device: int) -> int:
        return torch.cuda.current_stream(device).cuda_stream

    found: Callable[[int], int] = _find("_C._cuda_getCurrentRawStream", public)
    return found


def below_autograd(op: Any, keys: Any, *arguments: Any) -> Any:
    """Goes on with an op's dispatch, from within its kernel for autograd."""
    with torch._C._AutoDispatchBelowAutograd():
        return op.redispatch(keys & torch._C._after_autograd_keyset, *arguments)


def with_tangents() -> Any:
    """A context in which ops see tangents again, as they do not in a rule for forward mode."""
    return forward_ad._set_fwd_grad_enabled(True)


def record_one_level(rule: type, *arguments: Any) -> None:
    """Applies the `rule` of a `Function` at the current level of `torch.func`, as a built-in op's
    kernel does. The public `Function` refuses to run there.
    """
    with torch._functorch.utils.enable_single_level_autograd_function():
        _single_level(rule).apply(*arguments)


@cache
def _single_level(rule: type) -> Any:
    return type(rule.__name__, (rule, torch.autograd.function._SingleLevelFunction), {})


def _find(path: str, otherwise: Any) -> Any:
    try:
        return attrgetter(path)(torch)
    except AttributeError:
        return otherwise


#: This one is public, but PyTorch is removing TorchScript.
is_tracing: Callable[[], bool] = _find("jit.is_tracing", lambda: False)
