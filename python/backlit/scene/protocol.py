"""What every kind of scene offers, so that no other code need ask which kind it has.

A new kind is a subclass here, a row in the tables of `io/formats.py` and one in `fit/kinds.py`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from backlit.scene._record import Record
from backlit.scene.camera import Camera
from backlit.scene.lighting import Light

#: A point of a file's own coordinates, in float64.
Origin = tuple[float, float, float]

# A medium that was fitted to photos includes far background; the subject is the nearer part of it.
_SUBJECT_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class Scene(Record, ABC):
    """Primitives of one kind: a `Mesh`, which is rasterized, or a `Medium`, which rays cross."""

    #: The kind's name on the command line.
    kind: ClassVar[str]
    #: The side of the grid of samples in each pixel of a finished picture.
    supersample: ClassVar[int] = 1

    #: Add this to a position to get that of its file, which may be too far away for float32.
    origin: Origin = field(default=(0.0, 0.0, 0.0), kw_only=True)

    @abstractmethod
    def __len__(self) -> int:
        """The number of primitives."""

    @abstractmethod
    def bounds(self) -> Tensor:
        """The lower and upper corner of a box round the whole scene, [2, 3]."""

    @abstractmethod
    def bounding_sphere(self) -> tuple[Tensor, float]:
        """The centre [3] and radius of a sphere round what is to be seen. It must not be empty."""

    def default_light(self) -> Light | None:
        """Lamps for a scene whose shape would not show without them."""
        return None

    def summary(self) -> dict[str, Any]:
        """What `backlit info` prints."""
        return {"kind": self.kind, "primitives": len(self)}


class Spheres(NamedTuple):
    """A sphere round each primitive of a medium."""

    #: [P, 3].
    centers: Tensor
    #: [P].
    radii: Tensor
    #: [P], about how much a primitive hides of what lies behind its centre.
    opacities: Tensor


@dataclass(frozen=True, eq=False)
class Medium(Scene):
    """Matter that emits and absorbs along rays. Its tensors have a row for each primitive."""

    @abstractmethod
    def integrate(self, camera: Camera, tmax: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Premultiplied colour, opacity and premultiplied distance along the camera's rays.

        `tmax` [N, H, W] ends each ray, where a mesh stands in its way.
        """

    @abstractmethod
    def spheres(self) -> Spheres: ...

    def bounds(self) -> Tensor:
        centers, radii, _ = self.detach().spheres()
        return torch.stack([(centers - radii[:, None]).amin(0), (centers + radii[:, None]).amax(0)])

    def bounding_sphere(self) -> tuple[Tensor, float]:
        centers, radii, _ = self.detach().spheres()
        center = centers.median(0).values
        reach = (centers - center).norm(dim=-1) + radii
        return center, float(reach.kthvalue(math.ceil(_SUBJECT_SHARE * len(self))).values)
