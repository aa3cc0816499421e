"""What every kind of scene offers, so that no other code need ask which kind it has.

A new kind is a subclass, and a row in `io/formats.py`, in `io/writers.py` and in `fit/kinds.py`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor

from backlit.scene._record import Record
from backlit.scene.box import Box
from backlit.scene.camera import Camera
from backlit.scene.lighting import Light

#: A point of a file's own coordinates, in float64.
Origin = tuple[float, float, float]

_S = TypeVar("_S", bound="Scene")
_M = TypeVar("_M", bound="Medium")

# A primitive is faint if it has less than this share of the usual opacity.
_FAINT = 0.1
# A medium that was fitted to photos has floaters and far background. Its subject is what lies
# within so many times the distance that holds this share of its opacity.
_CORE_SHARE, _CORE_REACH = 0.75, 1.75


@dataclass(frozen=True, eq=False)
class Scene(Record, ABC):
    """Primitives of one kind: a `Mesh`, which is rasterized, or a `Medium`, which light crosses."""

    #: The kind's name on the command line.
    kind: ClassVar[str]
    #: The side of the grid of samples in each pixel of a finished picture.
    supersample: ClassVar[int] = 1
    #: Which way is up in a file of this kind, unless a fit has found out.
    default_up: ClassVar[tuple[float, float, float]] = (0.0, 1.0, 0.0)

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

    @abstractmethod
    def cropped(self: _S, box: Box) -> _S:
        """The primitives whose centres are in the box."""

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
    """Matter that light passes through. Its tensors have a row for each primitive."""

    @abstractmethod
    def draw(self, camera: Camera, max_depth: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Premultiplied colour, opacity, and premultiplied z in the camera's frame.

        `max_depth` [N, H, W] is the z at which a mesh stands in each pixel's way.
        """

    @abstractmethod
    def spheres(self) -> Spheres:
        """For each primitive: a centre [P, 3], a radius [P] that holds it, and an opacity [P]."""

    def bounds(self) -> Tensor:
        return _box_round(*self.detach().spheres()[:2])

    def bounding_sphere(self) -> tuple[Tensor, float]:
        centers, radii, opacities = self.detach().spheres()
        opacities = opacities.nan_to_num(0).clamp(min=1e-12)
        visible = opacities >= _FAINT * _quantile(opacities, opacities.square(), 0.5)
        centers, radii, opacities = centers[visible], radii[visible], opacities[visible]

        middle = torch.stack([_quantile(axis, opacities, 0.5) for axis in centers.T])
        reaches = (centers - middle).norm(dim=-1) + radii
        near = reaches <= _CORE_REACH * _quantile(reaches, opacities, _CORE_SHARE)
        centers, radii = centers[near], radii[near]

        center = _box_round(centers, radii).mean(0)
        return center, float(((centers - center).norm(dim=-1) + radii).max()) or 1.0

    def cropped(self: _M, box: Box) -> _M:
        inside = box.contains(self.spheres().centers)
        return self._map(lambda tensor: tensor[inside])


@dataclass(frozen=True, eq=False)
class RayMedium(Medium):
    """A medium that emits and absorbs along rays."""

    @abstractmethod
    def integrate(self, camera: Camera, tmax: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """As `draw`, with distances along the camera's rays in place of z."""

    def draw(self, camera: Camera, max_depth: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        forward = camera.world_to_camera[:, None, None, 2, :3]
        depth_per_distance = (camera.rays()[1] * forward).sum(-1)
        tmax = None
        if max_depth is not None:
            ends = max_depth.isfinite()
            tmax = (max_depth.where(ends, 0) / depth_per_distance).where(ends, torch.inf)
        color, opacity, distance = self.integrate(camera, tmax)
        return color, opacity, distance * depth_per_distance


def _box_round(centers: Tensor, radii: Tensor) -> Tensor:
    return torch.stack([(centers - radii[:, None]).amin(0), (centers + radii[:, None]).amax(0)])


def _quantile(values: Tensor, weights: Tensor, share: float) -> Tensor:
    """The least of the values [P] up to which this share of the weight lies."""
    values, order = values.sort()
    totals = weights[order].cpu().double().cumsum(0)  # It is not deterministic on CUDA.
    return values[int(torch.searchsorted(totals, share * totals[-1]))]
