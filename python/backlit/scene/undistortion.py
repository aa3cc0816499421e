"""Photos as a lens without distortion would have taken them."""

from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

import backlit.torch as ops
from backlit._core import ArgumentError
from backlit.scene.camera import Camera


class Undistorted(NamedTuple):
    """Pictures as a lens without distortion would have taken them."""

    #: [N, H, W, C].
    images: Tensor
    #: Pinhole cameras with the same poses and intrinsics.
    camera: Camera
    #: bool [N, H, W]: false where the lens did not reach, and the images repeat their borders.
    valid: Tensor


def undistort(images: Tensor, camera: Camera) -> Undistorted:
    """Resamples the images [N, H, W, C] of N cameras bilinearly. Both get gradients."""
    if list(images.shape[:-1]) != (expected := [len(camera), camera.height, camera.width]):
        raise ArgumentError(
            f"undistort: `images` must be {expected} by any channels, but is {list(images.shape)}"
        )
    if camera.is_linear:
        return Undistorted(images, camera, images.new_ones(expected).bool())
    pinhole = replace(camera, projection="perspective", distortion=None)
    # In the cameras' own frames, where their distance from the origin costs no precision.
    unposed = camera.world_to_camera.new_ones(len(camera), 4).diag_embed()
    directions = replace(pinhole, world_to_camera=unposed).rays()[1].flatten(1, 2)
    lens = replace(camera, world_to_camera=unposed)
    pixels = lens.project(directions)[0].view(*expected, 2)
    uv = pixels / pixels.new_tensor([camera.width, camera.height])
    resampled = ops.texture(images, uv, filter="linear", boundary="clamp")
    return Undistorted(resampled, pinhole, lens.sees(directions).view(expected))
