"""Adam (Kingma and Ba 2015) for parameters whose rows come and go during a fit."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from backlit._core import ArgumentError
from backlit.torch import _launch

#: The most tensors that one call of the core takes.
_GROUP = 8


class _Slot:
    """A leaf and its state. The core updates them in place, so they are dense and ours alone."""

    def __init__(self, value: Tensor, mean: Tensor, square: Tensor, steps: int) -> None:
        self.flat = {"values": value.view(-1), "means": mean.view(-1), "squares": square.view(-1)}
        self.value, self.mean, self.square = value.detach().requires_grad_(), mean, square
        self.steps = steps


class Adam(Mapping[str, Tensor]):
    """Named leaf tensors, together with the optimiser's state for them.

    It makes the leaves itself, as copies of `tensors`, which are all float32 or all float64 and on
    one device. A step is one kernel for up to eight of them.
    """

    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-15,
    ) -> None:
        self._options = {"beta1": betas[0], "beta2": betas[1], "eps": eps}
        self._slots: dict[str, _Slot] = {}
        for name, tensor in tensors.items():
            self.replace(name, tensor)

    def __getitem__(self, name: str) -> Tensor:
        return self._slots[name].value

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)

    def step(
        self,
        rates: Mapping[str, float],
        *,
        rate_scales: Mapping[str, Tensor] = {},
        limits: Mapping[str, tuple[float, float]] = {},
    ) -> None:
        """Moves each tensor that has a learning rate and a gradient.

        Args:
            rate_scales: Factors on a tensor's rate, in the shape of one of its rows. Where one is
                zero, the values and their moments are left alone.
            limits: The least and the greatest value that a tensor may take.
        """
        moving = [name for name in rates if self._slots[name].value.grad is not None]
        for first in range(0, len(moving), _GROUP):
            group = moving[first : first + _GROUP]
            tensors, options = {}, dict(self._options)
            for i, name in enumerate(group):
                slot = self._slots[name]
                assert slot.value.grad is not None
                for part, tensor in slot.flat.items():
                    tensors[f"{part}.{i}"] = tensor
                tensors[f"grads.{i}"] = slot.value.grad.detach().flatten()
                options[f"rate.{i}"], options[f"step.{i}"] = rates[name], slot.steps + 1
                if name in rate_scales:
                    tensors[f"rate_scales.{i}"] = self._row_of(name, rate_scales[name])
                if name in limits:
                    options[f"low.{i}"], options[f"high.{i}"] = limits[name]
            _launch.run("adam_step", tensors, options, ())
            for name in group:
                self._slots[name].steps += 1
            increment_version([self[name] for name in group])

    def zero_grad(self) -> None:
        """Clears the gradients."""
        for slot in self._slots.values():
            slot.value.grad = None

    def replace(self, name: str, tensor: Tensor) -> None:
        """Starts afresh from a copy of `tensor`, of any shape."""
        value = _dense_copy(tensor)
        self._slots[name] = _Slot(value, torch.zeros_like(value), torch.zeros_like(value), 0)

    def gather(self, rows: Tensor, fresh: Tensor | None = None) -> None:
        """Replaces every tensor by `tensor[rows]`. Rows that are `fresh` lose their moments."""
        for name, slot in self._slots.items():
            parts = slot.value.detach(), slot.mean, slot.square
            value, mean, square = (part[rows].contiguous() for part in parts)
            if fresh is not None:
                for moment in (mean, square):
                    moment.masked_fill_(fresh.view(-1, *[1] * (moment.ndim - 1)), 0)
            self._slots[name] = _Slot(value, mean, square, slot.steps)

    def state(self, prefix: str = "adam") -> dict[str, Tensor]:
        """All that `restore` needs, as tensors by name."""
        return {
            f"{prefix}.{name}.{part}": tensor.detach()
            for name, slot in self._slots.items()
            for part, tensor in (
                ("value", slot.value),
                ("mean", slot.mean),
                ("square", slot.square),
                ("steps", torch.tensor(float(slot.steps))),
            )
        }

    def restore(self, state: Mapping[str, Tensor], prefix: str = "adam") -> None:
        """Goes on from a copy of a `state`, whose tensors may have any number of rows."""
        for name in self._slots:
            value, mean, square = (
                _dense_copy(state[f"{prefix}.{name}.{part}"])
                for part in ("value", "mean", "square")
            )
            self._slots[name] = _Slot(value, mean, square, int(state[f"{prefix}.{name}.steps"]))

    def _row_of(self, name: str, factors: Tensor) -> Tensor:
        if factors.shape != (shape := self[name].shape[1:]):
            raise ArgumentError(
                f"Adam: `rate_scales` for {name!r} must have shape {list(shape)}, "
                f"but has {list(factors.shape)}"
            )
        return factors.flatten()


def _dense_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)
