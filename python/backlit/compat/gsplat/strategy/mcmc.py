"""Kheradmand et al., "3D Gaussian Splatting as Markov Chain Monte Carlo" (2024)."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from backlit.compat.gsplat.strategy import ops
from backlit.compat.gsplat.strategy.base import (
    Optimizers,
    Parameters,
    State,
    Strategy,
    check_gaussians,
)

_GROWTH = 1.05
_MOST_COPIES = 51


@dataclass
class MCMCStrategy(Strategy):
    """Shakes faint Gaussians at every step, and now and then moves or adds some to opaque ones."""

    #: The count grows by 5% at each refinement, up to this.
    cap_max: int = 1_000_000
    #: The noise, as a multiple of the means' learning rate.
    noise_lr: float = 5e5
    refine_start_iter: int = 500
    refine_stop_iter: int = 25_000
    refine_every: int = 100
    #: Gaussians that are no more opaque than this are moved.
    min_opacity: float = 0.005
    verbose: bool = False

    def initialize_state(self) -> State:
        rows = range(_MOST_COPIES)
        return {"binoms": torch.tensor([[float(math.comb(n, k)) for k in rows] for n in rows])}

    def check_sanity(self, params: Parameters, optimizers: Optimizers) -> None:
        super().check_sanity(params, optimizers)
        check_gaussians(params)

    @torch.no_grad()
    def step_post_backward(
        self,
        params: Parameters,
        optimizers: Optimizers,
        state: State,
        step: int,
        info: dict[str, Any],
        lr: float,
    ) -> None:
        """`lr` is the means' present learning rate. `info` is not read."""
        if self.refine_start_iter < step < self.refine_stop_iter and step % self.refine_every == 0:
            dead = params["opacities"].flatten().sigmoid() <= self.min_opacity
            ops.relocate(params, optimizers, {}, dead, state["binoms"], self.min_opacity)

            added = max(0, min(self.cap_max, int(_GROWTH * len(dead))) - len(dead))
            if added:
                ops.sample_add(params, optimizers, {}, added, state["binoms"], self.min_opacity)
            if self.verbose:
                print(
                    f"Step {step}: moved {int(dead.sum())} and added {added}, which leaves "
                    f"{len(params['means'])} Gaussians."
                )
        ops.inject_noise_to_position(params, optimizers, {}, lr * self.noise_lr)
