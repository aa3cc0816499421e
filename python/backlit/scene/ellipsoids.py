"""Solid ellipsoids of constant density as a scene."""

from dataclasses import dataclass

import torch
from torch import Tensor

from backlit.scene._record import Record
from backlit.scene.camera import Camera


@dataclass(frozen=True, eq=False)
class Ellipsoids(Record):
    """P ellipsoids, each with a colour that depends on where it is seen from.

    Attributes:
        means: [P, 3] centres.
        scales: [P, 3] semi-axes.
        quats: [P, 4] as w, x, y, z, of any length but zero.
        densities: [P] extinction per unit length.
        features: [P, K, 3] spherical-harmonic coefficients, with K = 1, 4, 9 or 16.
    """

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

    def bounds(self) -> Tensor:
        """The lower and upper corner of a box round all ellipsoids, [2, 3]."""
        reach = self.scales.amax(-1, keepdim=True)
        return torch.stack([(self.means - reach).amin(0), (self.means + reach).amax(0)]).detach()

    def integrate(self, camera: Camera, tmax: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Premultiplied colour, opacity and premultiplied distance along the camera's rays."""
        raise NotImplementedError("render_ellipsoids is not part of this build")
