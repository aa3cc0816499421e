"""Light for physical shading."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from backlit.scene._record import Record
from backlit.scene.camera import Numbers, as_tensors


@dataclass(frozen=True, eq=False)
class Lamp(Record):
    """A light of no size. Both tensors get gradients.

    Attributes:
        place: [4], homogeneous: a point ends in 1, and the direction towards a distant lamp in 0.
        color: [3], the linear irradiance that it gives, at a distance of 1 if it is a point. With
            π, a white surface that faces it is about white.
    """

    place: Tensor
    color: Tensor

    def __post_init__(self) -> None:
        self._expect("place", 4)
        self._expect("color", 3)

    @staticmethod
    def directional(direction: Numbers, color: Numbers = torch.pi) -> Lamp:
        """Infinitely far in a direction [3] of any length. `color` is [3] or one number."""
        direction, color = as_tensors(direction, color)
        return Lamp(pad(direction, (0, 1)), color.expand(3))

    @staticmethod
    def point(position: Numbers, color: Numbers = torch.pi) -> Lamp:
        """At a position [3]. Its light falls with the square of the distance."""
        position, color = as_tensors(position, color)
        return Lamp(pad(position, (0, 1), value=1.0), color.expand(3))


@dataclass(frozen=True, eq=False)
class Lights(Record):
    """What `render` takes as its `light` to shade a mesh's materials physically.

    The mesh's colours are taken as sRGB, as files have them, and the picture is linear radiance.

    Attributes:
        environment: [H, W, 3], an equirectangular map of linear radiance. It gets gradients.
        prefiltered: `prefilter_environment(environment)`, to save making it for every picture.
        shadows: whether lamps cast shadows. The outline of a shadow has no gradient.
        occlusion_rays: so many rays from each pixel find how much of the environment it sees.
            That share has no gradient either.
        display: gives tone-mapped sRGB in place of radiance, and leaves unlit materials alone.
    """

    environment: Tensor | None = None
    lamps: tuple[Lamp, ...] = ()
    _: KW_ONLY
    prefiltered: Tensor | None = None
    shadows: bool = False
    occlusion_rays: int = 0
    display: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "lamps", tuple(self.lamps))
        self._expect("environment", "H", "W", 3)
        if self.occlusion_rays < 0:
            self._refuse("occlusion_rays", "at least 0", self.occlusion_rays)
