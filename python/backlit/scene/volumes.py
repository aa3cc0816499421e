"""Posed boxes of voxels (a mixture of volumetric primitives) as a scene."""

from dataclasses import dataclass

import torch
from torch import Tensor

from backlit._operators.volumes import Accumulation
from backlit.scene.camera import Camera
from backlit.scene.protocol import RayMedium, Spheres
from backlit.torch import MarchedVolumes, march_volumes


@dataclass(frozen=True, eq=False)
class Volumes(RayMedium):
    """K boxes, each filled with colour and density.

    Attributes:
        positions: [K, 3] centres.
        rotations: [K, 3, 3], whose columns are a box's axes in the world.
        scales: [K, 3] half-extents.
        templates: [K, Dz, Dy, Dx, 4] as red, green, blue and density.
        step: the distance between samples along a ray.
        warps: optional [K, Ez, Ey, Ex, 3]. This and the rest are as in `march_volumes`.
    """

    kind = "volumes"

    positions: Tensor
    rotations: Tensor
    scales: Tensor
    templates: Tensor
    step: float
    warps: Tensor | None = None
    fade_scale: float = 8.0
    fade_exponent: float = 8.0
    accumulation: Accumulation = "additive"
    additivity: float = 0.5

    def __post_init__(self) -> None:
        self._expect("positions", "K", 3)
        self._expect("rotations", len(self), 3, 3)
        self._expect("scales", len(self), 3)
        self._expect("templates", len(self), "Dz", "Dy", "Dx", 4)
        self._expect("warps", len(self), "Ez", "Ey", "Ex", 3)

    def __len__(self) -> int:
        return len(self.positions)

    def bounds(self) -> Tensor:
        reach = (self.rotations * self.scales[:, None]).abs().sum(-1)
        lower, upper = (self.positions - reach).amin(0), (self.positions + reach).amax(0)
        return torch.stack([lower, upper]).detach()

    def spheres(self) -> Spheres:
        depths = 2 * self.scales.amin(-1) * self.templates[..., 3].float().mean((1, 2, 3))
        return Spheres(self.positions, self.scales.norm(dim=-1), -torch.expm1(-depths))

    def integrate(self, camera: Camera, tmax: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        return self.march(*camera.rays(), tmax=torch.inf if tmax is None else tmax)

    def march(
        self,
        origins: Tensor,
        directions: Tensor,
        *,
        tmin: float | Tensor = 0.0,
        tmax: float | Tensor = torch.inf,
    ) -> MarchedVolumes:
        """`integrate` along any rays [..., 3]."""
        return march_volumes(
            origins,
            directions,
            self.positions,
            self.rotations,
            self.scales,
            self.templates,
            step=self.step,
            tmin=tmin,
            tmax=tmax,
            warps=self.warps,
            fade_scale=self.fade_scale,
            fade_exponent=self.fade_exponent,
            accumulation=self.accumulation,
            additivity=self.additivity,
        )
