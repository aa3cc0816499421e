"""How a scene is best seen: which way is up, where its subject is, and where to stand."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from backlit.scene.box import Box
from backlit.scene.camera import Camera
from backlit.scene.defaults import framing_distance
from backlit.scene.protocol import Scene
from backlit.scene.viewpoints import (
    Viewpoint,
    angles_of,
    half_angles_of,
    horizon_axes,
    path_through,
    poses_of,
    tangents_of,
)

_S = TypeVar("_S", bound=Scene)

# In degrees, for a scene without photos.
_AZIMUTH, _ELEVATION, _FOV = 30, 20, 40
# Photos have a common subject if this share of them look at it.
_LOOKING_SHARE = 0.6
# The photographed arc leaves out stray photos, and those from so high up that any azimuth would do.
_ARC_SHARE, _OVERHEAD = 0.9, 70
# An arc is a full circle if it has no wider gap, in degrees.
_WIDEST_GAP = 75
# A turntable's height and distance are those of the photos within about this many degrees.
_SMOOTHING = 25
_TOUR_KEYS = 24


@dataclass(frozen=True)
class Framing:
    #: [3] each, in float64 on the CPU. `up` has unit length.
    up: Tensor
    center: Tensor
    radius: float
    #: The cameras of the photos to which the scene was fitted, by name.
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    #: The grey against which it was scored, which suits pictures without alpha.
    background: float = 1.0
    #: The capture or the mesh file to which it was fitted.
    source: Path | None = None
    #: What lies outside is neither drawn nor exported.
    crop: Box | None = None

    @staticmethod
    def of(scene: Scene) -> Framing:
        """For a scene that comes without photos."""
        center, radius = scene.bounding_sphere()
        return Framing(torch.tensor(scene.default_up).double(), center.double().cpu(), radius)

    @property
    def axes(self) -> Tensor:
        """[3, 3], whose rows point right, up and to the front, where the photos were taken."""
        front = self.opening().azimuth if self.cameras else 0
        angles = torch.tensor([front + 90, front], dtype=torch.float64).deg2rad()
        x, up, z = horizon_axes(self.up)
        right, forward = angles.sin()[:, None] * x + angles.cos()[:, None] * z
        return torch.stack([right, up, forward])

    @property
    def placement(self) -> Tensor:
        """[4, 4]: stands the subject upright at the origin, with y up and its front towards +z."""
        matrix = torch.eye(4, dtype=torch.float64)
        matrix[:3, :3] = self.axes
        matrix[:3, 3] = -matrix[:3, :3] @ self.center
        return matrix

    def cropped(self, scene: _S) -> tuple[_S, Framing]:
        """The part of the scene that is inside the crop box, and the framing of that part."""
        if self.crop is None:
            return scene, self
        scene = scene.cropped(self.crop)
        center, radius = scene.bounding_sphere() if len(scene) else (self.center, self.radius)
        if radius >= self.radius and self.crop.contains(self.center[None]):
            return scene, replace(self, crop=None)
        return scene, replace(self, center=center.double().cpu(), radius=radius, crop=None)

    def opening(self, aspect: float = 1.0) -> Viewpoint:
        """The first view to show, for a picture that is `aspect` times as wide as it is high."""
        return self.turntable(1, aspect)[0]

    def turntable(
        self,
        count: int,
        aspect: float = 1.0,
        azimuth: float | None = None,
        elevation: float | None = None,
    ) -> list[Viewpoint]:
        """Views that go round the subject, or to and fro where the photos do not go all round.

        Given an `azimuth`, they go all round from there. Photos without a common subject, such as
        those of a room, are visited in their order.
        """
        turns = torch.arange(count, dtype=torch.float64) / count
        if not self.cameras:
            azimuths = (_AZIMUTH if azimuth is None else azimuth) + 360 * turns
            distance = framing_distance(self.radius, aspect, 1, _FOV)
            views = [
                Viewpoint(self.center.tolist(), each, _ELEVATION, distance, _FOV)
                for each in azimuths.tolist()
            ]
        elif azimuth is None and not looked_at(self.center, list(self.cameras.values())):
            photos = self.photo_viewpoints(aspect)
            views = path_through(photos[:: math.ceil(len(photos) / _TOUR_KEYS)], count)
        else:
            views = self._orbit(turns, aspect, azimuth)
        return [each if elevation is None else each._replace(elevation=elevation) for each in views]

    def photo_viewpoints(self, aspect: float) -> list[Viewpoint]:
        """Where each photo was taken from, with a target at the depth of the subject."""
        if not (cameras := list(self.cameras.values())):
            return []
        eyes, axes = poses_of(cameras)
        forward = axes[:, 2]
        distances = self.radius / half_angles_of(cameras).sin()
        if looked_at(self.center, cameras):
            distances = (self.center - eyes).norm(dim=-1).clamp(min=1e-3 * self.radius)
        # Straight down, the top of the photo tells which way the camera faces.
        steep = (forward @ self.up)[:, None]
        azimuths, _ = angles_of(-forward - 1e-3 * steep * axes[:, 1], self.up)
        _, elevations = angles_of(-forward, self.up)
        targets = eyes + distances[:, None] * forward
        return _viewpoints(
            targets, azimuths, elevations, distances, _fovs(self._tangents(), aspect)
        )

    def _tangents(self) -> Tensor:
        """[N, 2]: of each photo's half width and half height, once it is turned upright."""
        cameras = list(self.cameras.values())
        tangents, slopes = tangents_of(cameras), (poses_of(cameras)[1][:, :2] @ self.up).abs()
        return torch.where(slopes[:, :1] > slopes[:, 1:], tangents.flip(1), tangents)

    def _orbit(self, turns: Tensor, aspect: float, azimuth: float | None) -> list[Viewpoint]:
        cameras = list(self.cameras.values())
        offsets = poses_of(cameras)[0] - self.center
        headings, heights = angles_of(offsets, self.up)
        level = heights.abs() <= heights.abs().median().clamp(min=_OVERHEAD)
        headings, heights, offsets = headings[level], heights[level], offsets[level]

        if azimuth is not None:
            azimuths = azimuth + 360 * turns
        elif (arc := _arc(headings)) is None:
            azimuths = headings[0] + 360 * turns  # People start at the front.
        else:
            middle, reach = arc
            azimuths = middle + reach * (2 * math.pi * turns).sin()

        closeness = (azimuths[:, None] - headings).deg2rad().cos() / math.radians(_SMOOTHING) ** 2
        log_reaches = offsets.norm(dim=-1).clamp(min=1e-3 * self.radius).log()
        # A photo counts by the area that it covers, as close-ups cut the subject off.
        weights = (closeness + 2 * log_reaches).softmax(1)
        distances = (weights @ log_reaches).exp()
        # As wide as the photos, unless the whole subject takes less.
        subject = (self.radius / distances.min()).clamp(max=1).asin().tan()
        fov = _fovs(self._tangents().median(0).values.minimum(subject), aspect)
        targets = self.center.expand(len(turns), 3)
        return _viewpoints(targets, azimuths, weights @ heights, distances, fov.expand(len(turns)))


def looked_at(point: Tensor, cameras: Sequence[Camera]) -> bool:
    """Whether most of the cameras have a point [3] in view."""
    eyes, axes = poses_of(cameras)
    cosines = torch.cosine_similarity(point - eyes, axes[:, 2], dim=-1, eps=1e-30)
    return bool((cosines > half_angles_of(cameras).cos()).double().mean() >= _LOOKING_SHARE)


def _arc(azimuths: Tensor) -> tuple[float, float] | None:
    """The middle and half the length of the shortest arc that holds most azimuths; None if all."""
    angles = azimuths.sort().values
    twice = torch.cat([angles, angles + 360])
    if twice.diff().max() <= _WIDEST_GAP:
        return None
    held = math.ceil(_ARC_SHARE * len(angles))
    length, first = (twice[held - 1 :][: len(angles)] - angles).min(0)
    return float(angles[first] + length / 2), float(length / 2)


def _fovs(tangents: Tensor, aspect: float) -> Tensor:
    """The least vertical fields of view in degrees that hold frames of tangents [..., 2]."""
    return 2 * torch.maximum(tangents[..., 0] / aspect, tangents[..., 1]).atan().rad2deg()


def _viewpoints(*columns: Tensor) -> list[Viewpoint]:
    return [Viewpoint(*row) for row in zip(*(each.tolist() for each in columns), strict=True)]
