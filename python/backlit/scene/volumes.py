"""Posed boxes of voxels (a mixture of volumetric primitives) as a scene."""

from dataclasses import dataclass

import torch
from torch import Tensor

from backlit.scene._record import Record
from backlit.scene.camera import Camera


@dataclass(frozen=True, eq=False)
class Volumes(Record):
    """K boxes, each filled with colour and density.

    Attributes:
        positions: [K, 3] centres.
        rotations: [K, 3, 3], whose columns are a box's axes in the world.
        scales: [K, 3] half-extents.
        templates: [K, D, H, W, 4] as red, green, blue and density.
        step: the distance between samples along a ray.
    """

    positions: Tensor
    rotations: Tensor
    scales: Tensor
    templates: Tensor
    step: float

    def __post_init__(self) -> None:
        self._expect("positions", "K", 3)
        self._expect("rotations", len(self), 3, 3)
        self._expect("scales", len(self), 3)
        self._expect("templates", len(self), "D", "H", "W", 4)

    def __len__(self) -> int:
        return len(self.positions)

    def bounds(self) -> Tensor:
        """The lower and upper corner of the box round all boxes, [2, 3]."""
        reach = (self.rotations * self.scales[:, None]).abs().sum(-1)
        lower, upper = (self.positions - reach).amin(0), (self.positions + reach).amax(0)
        return torch.stack([lower, upper]).detach()

    def integrate(self, camera: Camera, tmax: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Premultiplied colour, opacity and premultiplied distance along the camera's rays."""
        raise NotImplementedError("march_volumes is not part of this build")
