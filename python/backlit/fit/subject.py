"""The part of the world that a mesh or volumes stand for, and how photos tell it from the rest."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

import backlit.torch as ops
from backlit.fit.dataset import View
from backlit.fit.hull import bounding_cube, least_alpha, visual_hull
from backlit.fit.remesh import Voxels
from backlit.fit.trainer import Batch


class Errors(NamedTuple):
    """A picture less its photo, with zeros at the pixels that say nothing of the subject."""

    #: [N, H, W, 3].
    color: Tensor
    #: [N, H, W, 1], if the photos have outlines.
    opacity: Tensor | None


class Subject(ABC):
    #: The training views, which ignore the pixels that say nothing of it.
    views: list[View]
    #: [3], its middle.
    center: Tensor
    #: The longest side of the space in which it lies. Grids have so many cells `across` this.
    side: float
    #: A part of its surface is a speck if it is less than this share of the greatest.
    least_share: ClassVar[float] = 0

    @abstractmethod
    def solid(self, across: int) -> Voxels:
        """A first guess at its shape."""

    @abstractmethod
    def revised(self, vertices: Tensor, triangles: Tensor, across: int) -> Voxels:
        """The solid inside a closed surface, changed where the photos know better."""

    @abstractmethod
    def errors(self, batch: Batch, color: Tensor, opacity: Tensor) -> Errors:
        """For premultiplied pictures of the subject alone."""

    @abstractmethod
    def photometric_loss(self, batch: Batch, color: Tensor, opacity: Tensor) -> Tensor:
        """Of such pictures."""

    @abstractmethod
    def picture(self, index: int) -> Tensor:
        """A training photo [H, W, 4], premultiplied by how far each pixel may show the subject."""

    def state(self) -> Mapping[str, Tensor]:
        return {}


class OutlinedSubject(Subject):
    """What the photos' alpha cuts out."""

    def __init__(self, views: list[View]) -> None:
        self.views, self._cube = views, bounding_cube(views)
        self.center, self.side = self._cube.lower + self._cube.side / 2, self._cube.side

    def solid(self, across: int) -> Voxels:
        return Voxels.of(visual_hull(self.views, across, self._cube))

    def revised(self, vertices: Tensor, triangles: Tensor, across: int) -> Voxels:
        """Adds what the surface misses of the outlines, and trims it to their hull."""
        hull = self.solid(across)
        solid = hull.filled(vertices, triangles).occupancy
        doubtful = hull.occupancy > solid
        explained = [_explained(view, vertices, triangles) for view in self.views]
        solid[doubtful] += 1 - least_alpha(explained, hull.to_world(doubtful.nonzero() + 0.5))
        return hull._replace(occupancy=torch.minimum(solid, hull.occupancy))

    def errors(self, batch: Batch, color: Tensor, opacity: Tensor) -> Errors:
        outline = (opacity - batch.alpha)[..., None]
        return Errors(batch.masked(color - batch.color), batch.masked(outline))

    def photometric_loss(self, batch: Batch, color: Tensor, opacity: Tensor) -> Tensor:
        return batch.photometric_loss(color, opacity)

    def picture(self, index: int) -> Tensor:
        return self.views[index].picture() * self.views[index].weights()[..., None]


def _explained(view: View, vertices: Tensor, triangles: Tensor) -> View:
    """The view with alpha cleared only where its outline reaches well beyond the surface."""
    covered = ops.rasterize(view.camera.clip_positions(vertices), triangles, view.image.shape[:2])
    nearby = max_pool2d(covered.mask.float(), 3, 1, 1)[0]
    image = 255 - view.pixels() * (1 - nearby[..., None])
    return replace(view, image=image.to(view.image))
