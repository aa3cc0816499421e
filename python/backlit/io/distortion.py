"""Between the two radial distortions that files hold, each a factor in s = r².

Brown's, in nerfstudio and Metashape, is 1 + k1 s + k2 s² + k3 s³ + k4 s⁴. OpenCV's, which `Camera`
has, is (1 + k1 s + k2 s² + k3 s³) / (1 + k4 s + k5 s² + k6 s³). Either is fitted to the other over
the radii that a photo covers.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

_SAMPLES, _ITERATIONS = 256, 8
# Many ratios fit alike. This picks the one whose denominator is nearest to 1, so farthest from 0.
_RIDGE = 1e-6


def rational_of(brown: Sequence[float], reach: float) -> tuple[list[float], float]:
    """OpenCV's k1 to k6 for Brown's k1 to k4, and the greatest error in focal lengths.

    `reach` is the distance from the photo's centre to its farthest corner, in focal lengths.
    """
    s, factors = _sampled(brown, [], reach)
    powers, scale = _powers(s, 3)
    design, ridge = np.hstack([powers, -factors[:, None] * powers]), _RIDGE * np.eye(6)[3:]
    # Lawson's iteration: weighting each radius by its error leads to the least greatest error.
    weights, fits = np.ones_like(s), []
    for _ in range(_ITERATIONS):
        rows = np.sqrt(s * weights / weights.mean())
        system = np.vstack([rows[:, None] * design, ridge])
        solution = np.linalg.lstsq(system, np.pad(rows * (factors - 1), (0, 3)), rcond=None)[0]
        above, below = solution.reshape(2, 3) / scale
        errors = np.abs(polyval(s, [1, *above]) / polyval(s, [1, *below]) - factors) * np.sqrt(s)
        fits.append(([*above.tolist(), *below.tolist()], float(errors.max())))
        weights *= errors / (errors.max() or 1) + 0.01
    return min(fits, key=lambda fit: fit[1])


def brown_of(rational: Sequence[float], reach: float) -> list[float]:
    """Brown's k1 to k4 for OpenCV's k1 to k6."""
    s, factors = _sampled(rational[:3], rational[3:], reach)
    powers, scale = _powers(s, 4)
    return [*(np.linalg.lstsq(powers, factors - 1, rcond=None)[0] / scale).tolist()]


def corner_reach(intrinsics: Sequence[float], size: Sequence[int]) -> float:
    fx, fy, cx, cy = intrinsics
    return float(np.hypot(max(cx, size[0] - cx) / fx, max(cy, size[1] - cy) / fy))


def _sampled(
    above: Sequence[float], below: Sequence[float], reach: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """s and the factor, until the photo ends or the lens folds back on itself."""
    radii = np.linspace(0, 2 * reach, _SAMPLES + 1)[1:]
    factors = polyval(radii**2, [1, *above]) / polyval(radii**2, [1, *below])
    bent = radii * factors
    inside = np.logical_and.accumulate((bent < 1.01 * reach) & (np.diff(bent, prepend=0) > 0))
    if inside.sum() < 8:
        raise ValueError("has a distortion that no lens could have")
    return radii[inside] ** 2, factors[inside]


def _powers(s: NDArray[np.float64], count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The first powers of s as columns that end on 1, and what each was divided by."""
    powers = s[:, None] ** np.arange(1, count + 1)
    return powers / powers[-1], powers[-1]
