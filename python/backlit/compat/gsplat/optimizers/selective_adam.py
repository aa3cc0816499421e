"""Adam on the visible splats alone, after Mallick et al., "Taming 3DGS" (2024)."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from backlit._core import ArgumentError


class SelectiveAdam(torch.optim.Adam):
    """Adam without bias correction. A splat that is not visible keeps its values and moments."""

    def __init__(self, params: ParamsT, eps: float, betas: tuple[float, float]) -> None:
        super().__init__(params, eps=eps, betas=betas)

    @torch.no_grad()
    def step(self, visibility: Tensor) -> None:  # type: ignore[override]
        """`visibility` [N] is non-zero for the rows of each parameter [N, ...] that are to move."""
        visible = visibility.bool().flatten()
        moving = [(p, g) for g in self.param_groups for p in g["params"] if p.grad is not None]
        for parameter, _ in moving:
            if parameter.shape[:1] != visible.shape:
                raise ArgumentError(
                    f"`visibility` has {len(visible)} entries, but a parameter is "
                    f"{list(parameter.shape)}"
                )
        for parameter, group in moving:
            self._update(parameter, group, visible.view(-1, *[1] * (parameter.ndim - 1)))

    def _update(self, parameter: Tensor, group: dict[str, Any], visible: Tensor) -> None:
        state = self.state[parameter]
        if not state:
            state["step"] = torch.tensor(0.0)
            state["exp_avg"] = torch.zeros_like(parameter)
            state["exp_avg_sq"] = torch.zeros_like(parameter)
        state["step"] += 1

        assert parameter.grad is not None
        gradient = parameter.grad.to_dense()
        mean = state["exp_avg"].lerp(gradient, 1 - group["betas"][0])
        square = state["exp_avg_sq"].lerp(gradient.square(), 1 - group["betas"][1])
        moved = parameter.addcdiv(mean, square.sqrt() + group["eps"], value=-group["lr"])
        updates = (parameter, moved), (state["exp_avg"], mean), (state["exp_avg_sq"], square)
        for old, new in updates:
            torch.where(visible, new, old, out=old)
