"""Stands in for EVER's `trace_rays` and `eval_sh`, with their shapes, defaults and clamps."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from backlit._operators.ellipsoids import CONSTANT_HARMONIC, extras
from backlit.compat._errors import PeerFunctions
from backlit.torch._front_end import FUNCTIONS

__all__ = ["eval_sh", "trace_rays"]

_LAST_OPTICAL_DEPTH = 5.54
_GRADIENT_LIMIT, _DENSITY_GRADIENT_LIMIT = 1000.0, 50.0
_LEAST_COLOR_GRADIENT = 1e-8

#: The core's arguments, and EVER's names for them.
_NAMES = {
    "means": "mean",
    "scales": "scale",
    "quats": "quat",
    "densities": "density",
    "origins": "rayo",
    "directions": "rayd",
    "screen_probe": "dL_dmeans2D",
    "projections": "wcts",
}
_TRACING = PeerFunctions(_NAMES, "trace_rays")


def trace_rays(
    mean: Tensor,
    scale: Tensor,
    quat: Tensor,
    density: Tensor,
    features: Tensor,
    rayo: Tensor,
    rayd: Tensor,
    tmin: float = 0.0,
    tmax: float = 1000,
    max_prim_size: float = 3,
    dL_dmeans2D: Tensor | None = None,
    wcts: Tensor | None = None,
    max_iters: int = 500,
    return_extras: bool = False,
) -> Tensor | tuple[Tensor, dict[str, Any]]:
    """Colour, opacity and EVER's distortion, [R, 5]. No ray is cut off at `max_iters`."""
    density = _clamped(density, _DENSITY_GRADIENT_LIMIT)
    mean, scale, quat, features, rayo, rayd = (
        _clamped(each, _GRADIENT_LIMIT) for each in (mean, scale, quat, features, rayo, rayd)
    )
    scene = (mean, scale, quat, density.squeeze(1) if density.ndim == 2 else density, features)
    inputs: dict[str, Tensor | None] = {"origins": rayo, "directions": rayd}
    if wcts is not None and dL_dmeans2D is not None:
        inputs |= {"screen_probe": dL_dmeans2D, "projections": wcts}
    limits = (float(tmin), float(tmax), math.exp(-_LAST_OPTICAL_DEPTH))
    wanted = extras(depth=True, count_events=return_extras)
    traced = _TRACING._integrate("trace_ellipsoids", scene, inputs, *limits, wanted, "ever")
    result = torch.cat([traced.color, traced.opacity[..., None], traced.distortion[..., None]], -1)
    if not return_extras:
        return result
    return result, {
        "iters": traced.ray_events,
        "touch_count": traced.touch_counts,
        "opacity": result[..., 3],
        "distortion_loss": result[..., 4],
        # EVER's own internals.
        "tri_collection": None,
        "saved": None,
    }


vars(trace_rays)["uses_density"] = True


def eval_sh(means: Tensor, features: Tensor, rayo: Tensor, sh_degree: int) -> Tensor:
    """½ plus the harmonics from the point `rayo` towards each mean, [P, 3], unclamped."""
    viewpoint = rayo.detach().reshape(1, 3)
    options = {"degree": sh_degree, "softplus": False}
    shaded = FUNCTIONS._shade(means.detach(), features, viewpoint, options)
    colors: Tensor = _DroppingTinyGradients.apply(0.5 + CONSTANT_HARMONIC * shaded[0, :, 0])
    return colors


def _clamped(tensor: Tensor, limit: float) -> Tensor:
    if forward_ad.unpack_dual(tensor).tangent is not None:
        return tensor  # For the operator to refuse, under its own name.
    clamped: Tensor = _Clamped.apply(tensor, limit)
    return clamped


class _Clamped(torch.autograd.Function):
    """The identity, with each element of its gradient clamped."""

    generate_vmap_rule = True

    @staticmethod
    def forward(tensor: Tensor, limit: float) -> Tensor:
        return tensor.view_as(tensor)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, float], output: Tensor) -> None:
        ctx.limit = inputs[1]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return gradient.clamp(-ctx.limit, ctx.limit), None


class _DroppingTinyGradients(torch.autograd.Function):
    """The identity on colours, with no gradient where all three of its values are tiny."""

    generate_vmap_rule = True

    @staticmethod
    def forward(colors: Tensor) -> Tensor:
        return colors.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return gradient.masked_fill((gradient.abs() < _LEAST_COLOR_GRADIENT).all(-1, True), 0)
