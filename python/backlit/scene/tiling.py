"""Pictures that are drawn through other cameras than their own: in tiles, or through a pinhole."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

import backlit.torch as ops
from backlit._core import ArgumentError
from backlit._operators.texture import Filter
from backlit.scene.camera import Camera

#: Gives a camera's pictures [N, H, W, C].
Draw = Callable[[Camera], Tensor]

# Antialiasing reads a pixel's neighbours, and asks how many edges those have.
_MARGIN = 2

#: A pinhole with this many times a lens's focal length can be resampled without blurring.
PINHOLE_ZOOM = 2

# The tangent of 80°. A pinhole picture that reaches further is nearly all periphery.
_WIDEST = 5.67


def in_tiles(draw: Draw, camera: Camera, side: int) -> Tensor:
    """The pictures, drawn no more than about `side` by `side` pixels at a time."""
    if camera.width * camera.height <= side * side:
        return draw(camera)

    def tile(left: int, top: int) -> Tensor:
        x, y = max(left - _MARGIN, 0), max(top - _MARGIN, 0)
        width = min(left + side + _MARGIN, camera.width) - x
        height = min(top + side + _MARGIN, camera.height) - y
        intrinsics = camera.intrinsics - camera.intrinsics.new_tensor([0, 0, x, y])
        picture = draw(replace(camera, intrinsics=intrinsics, width=width, height=height))
        return picture[:, top - y :, left - x :][:, :side, :side]

    lefts, tops = range(0, camera.width, side), range(0, camera.height, side)
    return torch.cat([torch.cat([tile(left, top) for left in lefts], 2) for top in tops], 1)


def through_lens(draw: Draw, camera: Camera, filter: Filter = "linear") -> Tensor:
    """The pictures of any camera, from a `draw` that takes only linear ones.

    For a lens that bends lines, this waits for the device.
    """
    if camera.is_linear:
        return draw(camera)

    pose = camera.world_to_camera
    identity = torch.eye(4, dtype=pose.dtype, device=pose.device).expand_as(pose)
    directions = replace(camera, world_to_camera=identity).rays()[1]
    reached = directions.detach().any(-1, keepdim=True)
    plane = directions[..., :2] / directions[..., 2:].clamp(min=1e-6)
    if not plane.abs().max() <= _WIDEST:
        raise ArgumentError("render: a mesh needs a lens that stays within 80° of its axis")

    # The pinhole's picture is the box round the rays, which keeps its pixels on one lattice.
    focal = PINHOLE_ZOOM * camera.intrinsics[:, :2].detach()
    offsets = plane * focal[:, None, None]
    lowest = offsets.detach().where(reached, torch.inf).amin((1, 2)).nan_to_num(posinf=0)
    center = _MARGIN - lowest.floor()
    pixels = (offsets + center[:, None, None]).where(reached, -1)
    size = pixels.detach().amax((0, 1, 2)).ceil() + _MARGIN
    width, height = map(int, size.tolist())
    picture = draw(Camera(pose, torch.cat([focal, center], -1), width, height))
    return ops.texture(picture, pixels / size, filter=filter, boundary="zero")
