"""Adaptive density control: Kerbl et al., "3D Gaussian Splatting" (2023), section 5.2."""

from dataclasses import dataclass
from typing import Any, Literal

import torch

from backlit.compat.gsplat.strategy import ops
from backlit.compat.gsplat.strategy.base import (
    Optimizers,
    Parameters,
    State,
    Strategy,
    check_gaussians,
)


@dataclass
class DefaultStrategy(Strategy):
    """Clones or splits Gaussians with large screen-space gradients, and prunes faint or huge ones.

    Sizes in 3D are shares of the scene's scale, and those in 2D shares of the picture's long side.
    """

    #: Fainter Gaussians are pruned.
    prune_opa: float = 0.005
    #: Gaussians grow if their mean gradient, per unit of NDC, is greater.
    grow_grad2d: float = 0.0002
    #: Up to this size they grow by cloning, and above it by splitting.
    grow_scale3d: float = 0.01
    #: A greater radius splits a Gaussian whatever its gradient.
    grow_scale2d: float = 0.05
    #: After the first reset, Gaussians above either size are pruned.
    prune_scale3d: float = 0.1
    prune_scale2d: float = 0.15
    #: The sizes in 2D count only before this step.
    refine_scale2d_stop_iter: int = 0
    refine_start_iter: int = 500
    refine_stop_iter: int = 15_000
    #: How often opacities are lowered to twice `prune_opa`.
    reset_every: int = 3000
    refine_every: int = 100
    #: Steps after each reset in which nothing is refined.
    pause_refine_after_reset: int = 0
    #: Scores by AbsGS's sums of absolute gradients, from `rasterization(absgrad=True)`.
    absgrad: bool = False
    #: See `ops.split`.
    revised_opacity: bool = False
    verbose: bool = False
    key_for_gradient: Literal["means2d", "gradient_2dgs"] = "means2d"

    def initialize_state(self, scene_scale: float = 1.0) -> State:
        """The tensors are made at the first step, which tells their size and device."""
        radii = {"radii": None} if self.refine_scale2d_stop_iter > 0 else {}
        return {"grad2d": None, "count": None, "scene_scale": scene_scale, **radii}

    def check_sanity(self, params: Parameters, optimizers: Optimizers) -> None:
        super().check_sanity(params, optimizers)
        check_gaussians(params)

    def step_pre_backward(
        self,
        params: Parameters,
        optimizers: Optimizers,
        state: State,
        step: int,
        info: dict[str, Any],
    ) -> None:
        info[self.key_for_gradient].retain_grad()

    @torch.no_grad()
    def step_post_backward(
        self,
        params: Parameters,
        optimizers: Optimizers,
        state: State,
        step: int,
        info: dict[str, Any],
        packed: bool = False,
    ) -> None:
        """`info` is the `meta` of this step's `rasterization`, and tells whether it is packed."""
        if step >= self.refine_stop_iter:
            return
        self._accumulate(params, state, info)

        paused = step % self.reset_every < self.pause_refine_after_reset
        if step > self.refine_start_iter and step % self.refine_every == 0 and not paused:
            cloned, split = self._densify(params, optimizers, state, step)
            pruned = self._prune(params, optimizers, state, step)
            for name in _statistics(state):
                state[name].zero_()
            if self.verbose:
                print(
                    f"Step {step}: cloned {cloned}, split {split} and pruned {pruned}, which "
                    f"leaves {len(params['means'])} Gaussians."
                )
        if step > 0 and step % self.reset_every == 0:
            ops.reset_opa(params, optimizers, state, 2 * self.prune_opa)

    def _accumulate(self, params: Parameters, state: State, info: dict[str, Any]) -> None:
        """Adds this step's views to the statistics, without waiting for the device."""
        gradients = getattr(
            info[self.key_for_gradient], "absgrad" if self.absgrad else "grad", None
        )
        if gradients is None:
            raise RuntimeError(
                "the 2D means have no gradient: call `step_pre_backward` and then `backward` first"
                + (", and pass `absgrad=True` to `rasterization`" if self.absgrad else "")
            )
        width, height = info["width"], info["height"]
        across, down = gradients.unbind(-1)
        scores = torch.hypot(across * width, down * height) * (info["n_cameras"] / 2)
        visible = (info["radii"] > 0).all(-1)

        count = len(params["means"])
        for name in _statistics(state):
            if state[name] is None:
                state[name] = scores.new_zeros(count)
        rows = info.get("gaussian_ids")
        if rows is None:
            rows = torch.arange(count, device=scores.device).expand_as(scores).flatten()
        state["grad2d"].index_add_(0, rows, torch.where(visible, scores, 0).flatten())
        state["count"].index_add_(0, rows, visible.flatten().to(scores.dtype))
        if "radii" in state:
            radii = info["radii"].amax(-1).flatten().to(scores.dtype) / max(width, height)
            state["radii"].scatter_reduce_(0, rows, radii, "amax")

    def _densify(
        self, params: Parameters, optimizers: Optimizers, state: State, step: int
    ) -> tuple[int, int]:
        growing = state["grad2d"] / state["count"].clamp(min=1) > self.grow_grad2d
        small = params["scales"].exp().amax(-1) <= self.grow_scale3d * state["scene_scale"]
        to_clone, to_split = growing & small, growing & ~small
        if step < self.refine_scale2d_stop_iter:
            to_split |= state["radii"] > self.grow_scale2d

        cloned, split = int(to_clone.sum()), int(to_split.sum())
        if cloned:
            ops.duplicate(params, optimizers, state, to_clone)
        if split:
            to_split = torch.cat([to_split, to_split.new_zeros(cloned)])
            ops.split(params, optimizers, state, to_split, self.revised_opacity)
        return cloned, split

    def _prune(self, params: Parameters, optimizers: Optimizers, state: State, step: int) -> int:
        to_prune = params["opacities"].flatten().sigmoid() < self.prune_opa
        if step > self.reset_every:
            to_prune |= params["scales"].exp().amax(-1) > self.prune_scale3d * state["scene_scale"]
            if step < self.refine_scale2d_stop_iter:
                to_prune |= state["radii"] > self.prune_scale2d

        if pruned := int(to_prune.sum()):
            ops.remove(params, optimizers, state, to_prune)
        return pruned


def _statistics(state: State) -> list[str]:
    return [name for name in ("grad2d", "count", "radii") if name in state]
