"""Raymarching a mixture of volumetric primitives."""

import math

import torch
from torch import Tensor

from backlit._operators import volumes
from backlit._operators.volumes import Accumulation, MarchedVolumes
from backlit.torch._autograd import apply
from backlit.torch._bvh import Bvh


def march_volumes(
    origins: Tensor,
    directions: Tensor,
    positions: Tensor,
    rotations: Tensor,
    scales: Tensor,
    templates: Tensor,
    *,
    step: float,
    tmin: float | Tensor = 0.0,
    tmax: float | Tensor = math.inf,
    warps: Tensor | None = None,
    fade_scale: float = 8.0,
    fade_exponent: float = 8.0,
    accumulation: Accumulation = "additive",
    min_transmittance: float = 1e-4,
    additivity: float = 0.5,
    channels_last: bool = True,
    bvh: Bvh | None = None,
) -> MarchedVolumes:
    """Marches rays through K posed boxes of voxels. Every tensor gets a gradient.

    The boxes' tensors may all have a batch axis in front, of size 1 or that of the rays' first.

    Args:
        origins: broadcast to the shape of `directions`.
        directions: [..., 3], used as they are. Images, as [..., H, W, 3], are the quickest.
        positions: [K, 3] centres.
        rotations: [K, 3, 3], whose columns are a box's axes.
        scales: [K, 3] half-extents.
        templates: [K, Dz, Dy, Dx, 4] as red, green, blue and density, with the outermost voxels on
            the box's faces. May be float16 or bfloat16.
        step: samples lie at `origin + (tmin + i * step) * direction`.
        tmin: a number, or a tensor that broadcasts to [...].
        tmax: likewise. The last step counts by the fraction of it that comes before `tmax`.
        warps: [K, Ez, Ey, Ex, 3]: the point (x, y, z) of [-1, 1]³ in the template that each point
            of the box shows.
        fade_scale: density is scaled by `exp(-fade_scale * sum(|y| ** fade_exponent))` at the
            point y of [-1, 1]³. Zero turns that off.
        fade_exponent: at least 1.
        accumulation: how opacity A follows from S, the sum of density times step: `min(1, S)`,
            `1 - exp(-S)`, or for "hybrid" `min(1, (1 - exp(-k S)) / k)` with `k = 1 - additivity`.
        min_transmittance: a multiplicative ray stops once 1 - A has fallen to this. The others
            stop at A = 1.
        additivity: from 0 to 1.
        channels_last: if false, templates and warps have their channels before the spatial axes.
        bvh: a kept tree over `volume_bounds`. Without it, one is built.
    """
    boxes = {
        "positions": positions,
        "rotations": rotations,
        "scales": scales,
        "templates": templates,
        "warps": warps,
    }
    options = volumes.march_options(
        step, fade_scale, fade_exponent, channels_last, accumulation, min_transmittance, additivity
    )
    nodes = None if bvh is None else bvh.nodes
    return volumes.march_volumes(
        apply, torch, origins, directions, tmin, tmax, boxes, nodes, options
    )


def volume_bounds(positions: Tensor, rotations: Tensor, scales: Tensor) -> Tensor:
    """What `build_bvh` and `Bvh.refit` take for these boxes: [K, 2, 3], or [N, K, 2, 3]."""
    bounds: Tensor = volumes.volume_bounds(
        apply, positions.detach(), rotations.detach(), scales.detach()
    )
    return bounds
