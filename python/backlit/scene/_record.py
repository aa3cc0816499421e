"""What cameras and scenes have in common: they are frozen records of tensors."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from backlit._core import ArgumentError

_R = TypeVar("_R", bound="Record")


@dataclass(frozen=True, eq=False)
class Record:
    def to(self: _R, device: torch.device | str) -> _R:
        """A copy on another device, through which gradients flow."""
        return self._map(lambda tensor: tensor.to(device))

    def detach(self: _R) -> _R:
        """A copy that shares the tensors' memory but carries no gradients."""
        return self._map(Tensor.detach)

    def _map(self: _R, function: Callable[[Tensor], Tensor]) -> _R:
        def visit(value: Any) -> Any:
            if isinstance(value, Record):
                return value._map(function)
            if isinstance(value, tuple):
                return tuple(map(visit, value))
            return function(value) if isinstance(value, Tensor) else value

        return replace(self, **{f.name: visit(getattr(self, f.name)) for f in fields(self)})

    def _expect(self, name: str, *shape: int | str | tuple[int, ...]) -> None:
        """Checks a field that is not None. An axis is a size, a choice of sizes, or a free name."""
        tensor = getattr(self, name)
        if tensor is None:
            return
        if not isinstance(tensor, Tensor):
            self._refuse(name, "a tensor", f"a {type(tensor).__name__}")
        axes = [(axis,) if isinstance(axis, int) else axis for axis in shape]
        if tensor.ndim != len(axes) or not all(
            isinstance(axis, str) or size in axis
            for size, axis in zip(tensor.shape, axes, strict=True)
        ):
            sizes = (
                axis if isinstance(axis, str) else " or ".join(map(str, axis)) for axis in axes
            )
            self._refuse(name, f"[{', '.join(sizes)}]", list(tensor.shape))

    def _refuse(self, name: str, expected: str, found: object) -> None:
        raise ArgumentError(f"{type(self).__name__}: `{name}` must be {expected}, but is {found}")
