"""The Gaussians that look most like given ellipsoids."""

import torch
from torch.nn.functional import softplus

from backlit._operators.ellipsoids import CONSTANT_HARMONIC
from backlit.scene.ellipsoids import Ellipsoids
from backlit.scene.gaussians import Gaussians

# A standard deviation as a share of the semi-axis, and the length in least semi-axes whose opacity
# becomes the Gaussian's. Equal covariances would give 0.45, and the shortest diameter is 2; but
# most rays cross a longer one.
_DEVIATION, _CHORD = 0.5, 2.6

# An ellipsoid's colour is the softplus of its harmonics, with this sharpness; a splat's is clamped.
_SHARPNESS = 10


def nearest_gaussians(ellipsoids: Ellipsoids) -> Gaussians:
    """One Gaussian for each ellipsoid. Harmonics above degree 0 stay as they are."""
    constant, rest = ellipsoids.features[:, :1], ellipsoids.features[:, 1:]
    color = softplus(0.5 + CONSTANT_HARMONIC * constant, _SHARPNESS)
    return Gaussians(
        ellipsoids.means,
        _DEVIATION * ellipsoids.scales,
        ellipsoids.quats,
        -torch.expm1(-_CHORD * ellipsoids.densities * ellipsoids.scales.amin(-1)),
        torch.cat([(color - 0.5) / CONSTANT_HARMONIC, rest], 1),
        origin=ellipsoids.origin,
    )
