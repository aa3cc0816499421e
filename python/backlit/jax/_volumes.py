"""Raymarching a mixture of volumetric primitives."""

import math

import jax.numpy as jnp
from jax import Array

from backlit._operators import volumes
from backlit._operators.volumes import Accumulation, MarchedVolumes
from backlit.jax._autodiff import apply
from backlit.jax._bvh import Bvh


def march_volumes(
    origins: Array,
    directions: Array,
    positions: Array,
    rotations: Array,
    scales: Array,
    templates: Array,
    *,
    step: float,
    tmin: float | Array = 0.0,
    tmax: float | Array = math.inf,
    warps: Array | None = None,
    fade_scale: float = 8.0,
    fade_exponent: float = 8.0,
    accumulation: Accumulation = "additive",
    min_transmittance: float = 1e-4,
    additivity: float = 0.5,
    channels_last: bool = True,
    bvh: Bvh | None = None,
) -> MarchedVolumes:
    """Marches rays [..., 3] through K posed boxes of voxels."""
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
    return volumes.march_volumes(apply, jnp, origins, directions, tmin, tmax, boxes, nodes, options)


def volume_bounds(positions: Array, rotations: Array, scales: Array) -> Array:
    """What `build_bvh` and `Bvh.refit` take for these boxes: [K, 2, 3], or [N, K, 2, 3]."""
    bounds: Array = volumes.volume_bounds(apply, positions, rotations, scales)
    return bounds
