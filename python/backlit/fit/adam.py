"""Adam (Kingma and Ba 2015) for parameters whose rows come and go during a fit."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam(Mapping[str, Tensor]):
    """Named leaf tensors, together with the optimiser's state for them."""

    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-15,
    ) -> None:
        self._betas, self._eps = betas, eps
        self._slots: dict[str, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            self.replace(name, tensor)

    def __getitem__(self, name: str) -> Tensor:
        return self._slots[name]["value"]

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)

    @torch.no_grad()
    def step(self, rates: Mapping[str, float]) -> None:
        """Moves each tensor that has a learning rate and a gradient."""
        for name, rate in rates.items():
            slot = self._slots[name]
            if (gradient := slot["value"].grad) is None:
                continue
            adam(
                [slot["value"]],
                [gradient.contiguous()],
                [slot["mean"]],
                [slot["square"]],
                [],
                [slot["steps"]],
                fused=True,
                amsgrad=False,
                beta1=self._betas[0],
                beta2=self._betas[1],
                lr=rate,
                weight_decay=0.0,
                eps=self._eps,
                maximize=False,
            )

    def replace(self, name: str, tensor: Tensor) -> None:
        """Starts afresh from a copy of `tensor`, of any shape."""
        value = tensor.detach().clone(memory_format=torch.contiguous_format)
        self._slots[name] = {
            "value": value.requires_grad_(),
            "mean": torch.zeros_like(value),
            "square": torch.zeros_like(value),
            "steps": torch.zeros((), device=value.device),
        }

    def gather(self, rows: Tensor, fresh: Tensor | None = None) -> None:
        """Replaces every tensor by `tensor[rows]`. Rows that are `fresh` lose their moments."""
        for slot in self._slots.values():
            slot["value"] = slot["value"].detach()[rows].requires_grad_()
            for moment in ("mean", "square"):
                slot[moment] = slot[moment][rows]
                if fresh is not None:
                    slot[moment].masked_fill_(fresh.view(-1, *[1] * (slot[moment].ndim - 1)), 0)

    def state(self, prefix: str = "adam") -> dict[str, Tensor]:
        return {
            f"{prefix}.{name}.{part}": tensor.detach()
            for name, slot in self._slots.items()
            for part, tensor in slot.items()
        }

    def restore(self, state: Mapping[str, Tensor], prefix: str = "adam") -> None:
        for name, slot in self._slots.items():
            slot.update({part: state[f"{prefix}.{name}.{part}"].clone() for part in slot})
            slot["value"].requires_grad_()
