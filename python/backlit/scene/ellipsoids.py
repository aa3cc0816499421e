"""Solid ellipsoids of constant density as a scene."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import backlit.torch as ops
from backlit._core import ArgumentError
from backlit.scene.camera import Camera
from backlit.scene.protocol import Medium, Spheres

#: In fits and in files, no primitive is more opaque than this along its shortest diameter.
MAX_ALPHA = 0.99


@dataclass(frozen=True, eq=False)
class Ellipsoids(Medium):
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
        end = torch.inf if tmax is None else tmax
        if camera.projection != "orthographic":
            features = ops.shade_ellipsoids(self.means, self.features, camera.positions)
            return traced(self, features, camera, tmax=end)[:3]

        # Parallel rays have no tiles, and see every primitive from the same side.
        origins, directions = camera.rays()
        shapes = self.means, self.scales, self.quats, self.densities
        features = ops.shade_ellipsoids(
            torch.zeros_like(self.means), self.features, -camera.world_to_camera[:, 2, :3]
        )
        ends = [torch.inf] * len(camera) if tmax is None else tmax.unbind()
        views = [
            ops.trace_ellipsoids(*shapes, features[i], origins[i], directions[i], tmax=ends[i])
            for i in range(len(camera))
        ]
        color, opacity, distance = (torch.stack([view[:3][i] for view in views]) for i in range(3))
        return color, opacity, distance


def traced(
    scene: Ellipsoids, features: Tensor, camera: Camera, **options: Any
) -> ops.TracedEllipsoids:
    """`render_ellipsoids` for a `Camera`, with `features` in place of the scene's own."""
    if camera.projection == "orthographic":
        raise ArgumentError("ellipsoids cannot be fitted to orthographic cameras")
    options |= camera._arguments
    return ops.render_ellipsoids(
        scene.means, scene.scales, scene.quats, scene.densities, features, **options
    )


def densities_of(alphas: Tensor, scales: Tensor) -> Tensor:
    """The densities [P] that give the shortest diameters these opacities."""
    return torch.log1p(-alphas) / (-2 * scales.min(-1).values)


def alphas_of(densities: Tensor, scales: Tensor) -> Tensor:
    return -torch.expm1(-2 * densities * scales.amin(-1))
