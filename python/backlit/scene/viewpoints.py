"""Places to look from, with the horizon level, and smooth paths through them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from backlit.scene.camera import Camera


class Viewpoint(NamedTuple):
    """What `Camera.orbit` takes. Angles are in degrees, and the field of view is vertical."""

    target: Sequence[float]
    azimuth: float
    elevation: float
    distance: float
    fov: float

    def camera(self, up: Tensor, width: int, height: int) -> Camera:
        target, azimuth, elevation, distance, fov = self
        return Camera.orbit(
            azimuth, elevation, distance, target, up.float(), width=width, height=height, fov=fov
        )


def horizon_axes(up: Tensor) -> Tensor:
    """[3, 3], whose rows point to azimuth 90°, up, and to azimuth 0."""
    cameras = Camera.orbit([90, 0, 0], [0, 90, 0], 1, up=up.float(), width=1, height=1)
    return cameras.positions.to(up)


def angles_of(offsets: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    """The azimuths and elevations [N] of eyes at `offsets` [N, 3] from their targets."""
    x, y, z = (offsets[:, None] * horizon_axes(up)).sum(-1).unbind(-1)
    return x.atan2(z).rad2deg(), y.atan2(x.hypot(z)).rad2deg()


def path_through(keys: Sequence[Viewpoint], count: int) -> list[Viewpoint]:
    """`count` viewpoints at even times along a Catmull-Rom spline that starts and ends at rest."""
    if len(keys) == 1:
        return [keys[0]] * count
    rows = np.array([[*key.target, *key[1:]] for key in keys], np.float64)
    rows[:, 3] = np.unwrap(rows[:, 3], period=360)
    rows[:, 5:] = np.log(rows[:, 5:])
    slopes = np.zeros_like(rows)
    slopes[1:-1] = (rows[2:] - rows[:-2]) / 2

    times = np.linspace(0, len(keys) - 1, count)
    i = times.astype(int).clip(max=len(keys) - 2)
    t = (times - i)[:, None]
    path = rows[i] + t * t * (3 - 2 * t) * (rows[i + 1] - rows[i])
    path += t * (1 - t) * ((1 - t) * slopes[i] - t * slopes[i + 1])
    # A spline overshoots: past a pole, the picture would turn over.
    path[:, 4:] = path[:, 4:].clip(rows[:, 4:].min(0), rows[:, 4:].max(0))
    path[:, 5:] = np.exp(path[:, 5:])
    return [Viewpoint(row[:3], *row[3:]) for row in path.tolist()]


def poses_of(cameras: Sequence[Camera]) -> tuple[Tensor, Tensor]:
    """The centres [N, 3] of cameras, and their axes [N, 3, 3] as rows: right, down and forward."""
    poses = torch.cat([camera.world_to_camera.detach().cpu() for camera in cameras]).double()
    axes = poses[:, :3, :3]
    return -(axes * poses[:, :3, 3:]).sum(1), axes


def tangents_of(cameras: Sequence[Camera]) -> Tensor:
    """[N, 2]: the tangents of half the horizontal and half the vertical field of view."""
    sizes = torch.tensor([[each.width, each.height] for each in cameras], dtype=torch.float64)
    return sizes / 2 / torch.cat([each.intrinsics[:, :2].detach().cpu() for each in cameras])


def half_angles_of(cameras: Sequence[Camera]) -> Tensor:
    """[N] in radians: half the field of view along each picture's longer side."""
    return tangents_of(cameras).amax(1).atan()
