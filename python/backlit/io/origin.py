"""Geometry far from the origin, as in map coordinates, where float32 steps by half a metre.

Readers subtract an origin of their own in float64, and keep it: a file's coordinates are a scene's
plus its `origin`. Geometry that float32 holds well stays where it is.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Origin = tuple[float, float, float]

ZERO: Origin = (0.0, 0.0, 0.0)

# At this many of its own radii, a thing's rounding reaches a tenth of a pixel in a large picture.
_FAR_RADII = 1000
# A town is wide, yet seen from close by. So in map coordinates, fewer radii are already far.
_MAP_DISTANCE, _MAP_RADII = 1e5, 8
_SAMPLES, _BULK = 10_000, 0.9


def choose_origin(points: NDArray[Any], far_radii: float = _FAR_RADII) -> Origin:
    """A round point amid the bulk of `points` [P, 3] if they are far out, and otherwise zero."""
    sample = np.asarray(points[:: len(points) // _SAMPLES + 1], np.float64)
    sample = sample[(np.abs(sample) <= np.finfo(np.float32).max).all(1)]
    if not len(sample):
        return ZERO
    center = np.quantile(sample, 0.5, axis=0, method="lower")
    reaches = np.abs(sample - center).max(1)
    radius = np.quantile(reaches, _BULK) or reaches.max()
    distance = np.abs(center).max()
    if not (
        0 < far_radii * radius < distance or distance > max(_MAP_DISTANCE, _MAP_RADII * radius)
    ):
        return ZERO
    digits = -math.floor(math.log10(radius or 1))
    x, y, z = (round(each, digits) + 0.0 for each in center.tolist())
    return x, y, z


def format_origin(origin: Origin) -> str:
    return " ".join(repr(float(each)) for each in origin)


def parse_origin(text: str) -> Origin:
    try:
        x, y, z = map(float, text.split())
    except ValueError:
        x = y = z = math.nan
    if not math.isfinite(x + y + z):
        raise ValueError(f"has the origin {text!r}, which is not three finite numbers")
    return x, y, z
