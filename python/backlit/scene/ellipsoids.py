"""Solid ellipsoids of constant density as a scene."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import backlit.torch as ops
from backlit.scene.camera import Camera
from backlit.scene.protocol import RayMedium, Spheres

#: In fits and in files, no primitive is more opaque than this along its shortest diameter.
MAX_ALPHA = 0.99


@dataclass(frozen=True, eq=False)
class Ellipsoids(RayMedium):
    """P ellipsoids, each with a colour that depends on where it is seen from.

    Attributes:
        means: [P, 3] centres.
        scales: [P, 3] semi-axes.
        quats: [P, 4] as w, x, y, z, of any length but zero.
        densities: [P] extinction per unit length.
        features: [P, K, 3] spherical-harmonic coefficients, with K = 1, 4, 9 or 16.
    """

    kind = "ellipsoids"

    means: Tensor
    scales: Tensor
    quats: Tensor
    densities: Tensor
    features: Tensor

    def __post_init__(self) -> None:
        self._expect("means", "P", 3)
        self._expect("scales", len(self), 3)
        self._expect("quats", len(self), 4)
        self._expect("densities", len(self))
        self._expect("features", len(self), (1, 4, 9, 16), 3)

    def __len__(self) -> int:
        return len(self.means)

    def spheres(self) -> Spheres:
        return Spheres(self.means, self.scales.amax(-1), alphas_of(self.densities, self.scales))

    def integrate(self, camera: Camera, tmax: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        return traced(self, camera, tmax=torch.inf if tmax is None else tmax)[:3]


def traced(scene: Ellipsoids, camera: Camera, **options: Any) -> ops.TracedEllipsoids[Tensor]:
    """`render_ellipsoids` for a `Camera`, by default with one colour for each primitive."""
    tensors = scene.means, scene.scales, scene.quats, scene.densities, scene.features
    options = {"shading": "primitive", **camera._arguments, **options}
    return ops.render_ellipsoids(*tensors, **options)


def densities_of(alphas: Tensor, scales: Tensor) -> Tensor:
    """The densities [P] that give the shortest diameters these opacities."""
    return torch.log1p(-alphas) / (-2 * scales.min(-1).values)


def alphas_of(densities: Tensor, scales: Tensor) -> Tensor:
    return -torch.expm1(-2 * densities * scales.amin(-1))
