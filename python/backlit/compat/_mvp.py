"""MVP's arguments in the core's terms, for both of its drop-ins."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from backlit._core import ArgumentError

#: The core's arguments, and MVP's names for them.
NAMES = {
    "origins": "raypos",
    "directions": "raydir",
    "ranges": "tminmax",
    "positions": "primpos",
    "rotations": "primrot",
    "scales": "primscale",
    "templates": "template",
    "warps": "warp",
    "step": "stepsize",
    "fade_scale": "fadescale",
    "fade_exponent": "fadeexp",
}


def inputs_of(
    rays: Sequence[Tensor],
    poses: Sequence[Tensor],
    template: Tensor,
    warp: Tensor | None,
    algorithm: int,
) -> dict[str, Tensor]:
    if algorithm not in (0, 1):
        raise ArgumentError(f"mvpraymarch: `algo` must be 0 or 1, but is {algorithm!r}")
    tensors = [*[t.detach() if t.requires_grad else t for t in rays], *poses, template]
    if algorithm == 1:
        if warp is None:
            raise ArgumentError("mvpraymarch: `algo` = 1 applies a warp, but `warp` is None")
        tensors.append(warp)
    return dict(zip(NAMES, tensors, strict=False))


def options_of(
    stepsize: float, sort: bool, chlast: bool, fadescale: float, fadeexp: float
) -> dict[str, Any]:
    return {
        "step": float(stepsize),
        "fade_scale": float(fadescale),
        "fade_exponent": float(fadeexp),
        "channels_last": bool(chlast),
        "inverse_scales": True,
        "whole_steps": True,
        "heap_order": not sort,
    }


def shadow_of(sums: Tensor, chlast: bool) -> Tensor:
    """The mean visibility at each voxel, from what `volume_visibility` sums."""
    shadow = sums[..., 0] / (sums[..., 1] + 1e-5)
    return shadow.unsqueeze(-1 if chlast else 2)
