"""Photographs with known cameras, whichever tool wrote them down."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import splitext
from pathlib import Path

import torch
from torch import Tensor

from backlit.io.errors import FileError, warn
from backlit.io.files import find
from backlit.io.images import picture_size, read_image
from backlit.scene import Camera

#: What follows `images` in a folder's name, from the largest copies of the photos to the smallest.
REDUCTIONS = ("", "_2", "_4", "_8")

_HOLD_OUT_EVERY = 8
_LONGEST_SIDE = 2**16


@dataclass(frozen=True)
class Frame:
    name: str
    #: A batch of one, at the size of the photo if there is one.
    camera: Camera
    photo: Path | None
    mask: Path | None = None
    held_out: bool = False

    def read(self) -> Tensor:
        """The photo as [H, W, 3], or [H, W, 4] with straight alpha if it has alpha or a mask."""
        if self.photo is None:
            raise FileError(self.name, "has no photo")
        image = read_image(self.photo)
        if self.mask is None:
            return image
        mask = read_image(self.mask)
        _check_proportions(self.mask, mask.shape[1], mask.shape[0], self.camera)
        # A cut-out keeps its mask in alpha, any other in its brightness; 0 and 1 are labels.
        cut_out = mask.shape[-1] == 4 and mask[..., 3].min() < 1
        alpha = mask[..., 3] if cut_out else mask[..., :3].amax(-1)
        alpha = (alpha > 0).float() if alpha.max() <= 1 / 255 else alpha
        alpha = torch.nn.functional.interpolate(
            alpha[None, None], image.shape[:2], mode="bilinear", antialias=True
        )
        return torch.cat([image[..., :3], alpha[0, 0, ..., None]], -1)


@dataclass(frozen=True)
class Capture:
    """Frames, and the points that structure from motion found.

    Frames that lack their photo are left out, unless all do: then the capture is only cameras.
    """

    frames: list[Frame]
    #: The number of distinct calibrations.
    cameras: int
    #: [P, 3] each, where P may be 0.
    points: Tensor
    point_colors: Tensor
    #: The names of the frames that were left out.
    missing: Sequence[str] = ()


def matched_to_photos(path: Path, capture: Capture) -> Capture:
    """Sizes the cameras to their photos, and holds out every eighth by name if none is yet."""
    frames, missing = capture.frames, []
    if not frames:
        raise FileError(path, "lists no images")
    if any(frame.photo for frame in frames):
        missing = [frame.name for frame in frames if not frame.photo]
        frames = [_resized(frame, frame.photo) for frame in frames if frame.photo]
    if missing:
        warn(path, f"skipping {len(missing)} frames that have no photo, such as {missing[0]}")
    if not any(frame.held_out for frame in frames):
        by_name = enumerate(sorted(frames, key=lambda frame: frame.name))
        frames = [replace(frame, held_out=rank % _HOLD_OUT_EVERY == 0) for rank, frame in by_name]
    return replace(capture, frames=frames, missing=missing)


def find_mask(root: Path, name: str) -> Path | None:
    """The mask of the photo `name`, under COLMAP's name for it or the photo's own."""
    names = (f"{name}.png", f"{splitext(name)[0]}.png", name)
    folders = [root / f"masks{suffix}" for suffix in REDUCTIONS]
    found = (find(folder, each) for folder in folders if folder.is_dir() for each in names)
    return next(filter(None, found), None)


def checked_camera(
    name: str,
    world_to_camera: Tensor,
    intrinsics: Sequence[float],
    size: tuple[int, int],
    distortion: Sequence[float],
    fisheye: bool,
) -> Camera:
    """A camera from a file's numbers, with no more distortion coefficients than it needs."""
    numbers = torch.tensor([*intrinsics, *distortion], dtype=torch.float32)
    pose = world_to_camera.float()
    if not (numbers.isfinite().all() and pose.isfinite().all()):
        raise ValueError(f"the camera of {name} has numbers that are not finite")
    if numbers[:2].min() < torch.finfo(torch.float32).tiny:
        raise ValueError(f"the camera of {name} has a focal length that is not positive")
    if not 1 <= min(size) <= max(size) <= _LONGEST_SIDE:
        raise ValueError(f"the camera of {name} has a side that is not from 1 to {_LONGEST_SIDE}")
    coefficients = torch.nn.functional.pad(numbers[None, 4:], (0, 8 - len(distortion)))
    needed = 8 if coefficients[:, 4:].any() else 4
    return Camera(
        pose[None],
        numbers[None, :4],
        *size,
        projection="fisheye" if fisheye else "perspective",
        distortion=coefficients[:, :needed] if coefficients.any() else None,
    )


def _resized(frame: Frame, photo: Path) -> Frame:
    width, height = picture_size(photo)
    _check_proportions(photo, width, height, frame.camera)
    camera = frame.camera.resized(width, height)
    if not camera.intrinsics.isfinite().all():
        raise FileError(photo, "has a camera whose intrinsics are not finite at its size")
    return replace(frame, camera=camera)


def _check_proportions(path: Path, width: int, height: int, camera: Camera) -> None:
    """A reduced copy may have had each side rounded by up to a pixel."""
    slack = max(camera.width + camera.height, width + height)
    if abs(width * camera.height - height * camera.width) > slack:
        raise FileError(
            path,
            f"is {width}x{height}, unlike in shape to its camera's {camera.width}x{camera.height}",
        )
