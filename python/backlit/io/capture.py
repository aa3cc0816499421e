"""Photographs with known cameras, whichever tool wrote them down.

A reader gives a capture in float64 and in the file's coordinates. `completed` then matches it to
its photos and masks, and centres it if it is far out.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from backlit.io.arrays import on_the_host
from backlit.io.errors import FileError, warn
from backlit.io.images import read_image
from backlit.io.masks import find_masks, read_mask
from backlit.io.orientation import UPRIGHT, inverse, turned, turned_size
from backlit.io.origin import ZERO, Origin, choose_origin
from backlit.io.photos import has_proportions, read_header
from backlit.scene import Camera

_T = TypeVar("_T")

#: What follows `images` in a folder's name, from the largest copies of the photos to the smallest.
REDUCTIONS = ("", "_2", "_4", "_8")
#: Up to this share of a capture's photos can be outvoted by the rest.
MINORITY = 0.25

HOLD_OUT_EVERY = 8
_LONGEST_SIDE = 2**16
# Drawing would bear ten times as far, but a fit's last steps are a millionth of its scene.
_FAR_RADII = 100


@dataclass(frozen=True)
class Frame:
    """One view of a capture, with the paths of its files."""

    name: str
    #: A batch of one, at the size of the photo if there is one.
    camera: Camera
    photo: Path | None
    mask: Path | None = None
    held_out: bool = False
    #: Whether the mask is white where others are black.
    mask_inverted: bool = False
    #: The photo's EXIF orientation.
    orientation: int = UPRIGHT
    #: Whether the camera describes the photo once that is applied, rather than as it is stored.
    turned: bool = False

    @on_the_host()
    def read(self) -> Tensor:
        """The photo as [H, W, 3], or [H, W, 4] with straight alpha if it has alpha or a mask."""
        if self.photo is None:
            raise FileError(self.name, "has no photo")
        image = torch.from_numpy(turned(read_image(self.photo).numpy(), self.turn))
        if (mask := self.read_mask()) is None:
            return image
        alpha = interpolate(mask[None, None], image.shape[:2], mode="bilinear", antialias=True)
        return torch.cat([image[..., :3], alpha[0, 0, ..., None]], -1)

    def read_mask(self) -> Tensor | None:
        """The mask file, at its own size: 1 on the object or the pixels to use, and 0 elsewhere."""
        if self.mask is None:
            return None
        mask = read_mask(self.mask)
        height, width = mask.shape
        if self.orientation > 4 and not _has_proportions((width, height), self.camera):
            # Some tools mask the photo as it is stored, and others as it is shown.
            mask = turned(mask, self.orientation if self.turned else inverse(self.orientation))
        _check_proportions(self.mask, (mask.shape[1], mask.shape[0]), self.camera)
        return torch.from_numpy(1 - mask if self.mask_inverted else mask)

    @property
    def turn(self) -> int:
        """The orientation to apply to the stored pixels."""
        return self.orientation if self.turned else UPRIGHT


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
    #: The file's coordinates are those of the cameras and points plus this.
    origin: Origin = ZERO


def completed(
    path: Path, root: Path, capture: Capture, origin: Origin | None, split: bool = False
) -> Capture:
    """A reader's capture, ready for use.

    Args:
        root: the folder under which masks are looked for.
        split: whether the file says which frames to hold out. If not, every eighth by name is.
    """
    if not capture.frames:
        raise FileError(path, "lists no images")
    frames = [frame for frame in capture.frames if not is_lost(frame.camera.world_to_camera)]
    if not frames:
        raise FileError(path, "has no pose that is finite")
    if lost := [each.name for each in capture.frames if is_lost(each.camera.world_to_camera)]:
        warn(
            path, f"skipping {counted(len(lost), 'frame')} whose pose is not finite: {listed(lost)}"
        )

    missing = []
    if any(frame.photo for frame in frames):
        if missing := [frame.name for frame in frames if not frame.photo]:
            warn(
                path,
                f"skipping {counted(len(missing), 'frame')} without a photo: {listed(missing)}",
            )
        frames = _with_masks(root, [frame for frame in frames if frame.photo])
        frames = survivors(attempted(_matched_to_photo, frame) for frame in frames)
    if not split and not any(frame.held_out for frame in frames):
        by_name = enumerate(sorted(frames, key=lambda frame: frame.name))
        frames = [replace(frame, held_out=rank % HOLD_OUT_EVERY == 0) for rank, frame in by_name]
    return _centred(path, replace(capture, frames=frames, missing=missing), origin)


def checked_camera(
    name: str,
    world_to_camera: Tensor,
    intrinsics: Sequence[float],
    size: tuple[int, int],
    distortion: Sequence[float] = (),
    fisheye: bool = False,
) -> Camera:
    """A camera from a file's numbers, with no more distortion coefficients than it needs."""
    numbers = torch.tensor([*intrinsics, *distortion], dtype=torch.float32)
    if not numbers.isfinite().all():
        raise ValueError(f"the camera of {name} has numbers that are not finite")
    if numbers[:2].min() < torch.finfo(torch.float32).tiny:
        raise ValueError(f"the camera of {name} has a focal length that is not positive")
    if not 1 <= min(size) <= max(size) <= _LONGEST_SIDE:
        raise ValueError(f"the camera of {name} has a side that is not from 1 to {_LONGEST_SIDE}")
    coefficients = pad(numbers[None, 4:], (0, 8 - len(distortion)))
    needed = 8 if coefficients[:, 4:].any() else 4
    return Camera(
        world_to_camera[None],
        numbers[None, :4],
        *size,
        projection="fisheye" if fisheye else "perspective",
        distortion=coefficients[:, :needed] if coefficients.any() else None,
    )


def inverted_pose(name: str, axes: Tensor, position: Tensor) -> Tensor:
    """World to camera [4, 4], where the columns of `axes` are right, down and forward."""
    pose = torch.eye(4, dtype=torch.float64)
    if is_lost(axes) or is_lost(position):
        return pose * torch.nan
    # Blender passes on the scale of the camera's object, which does not affect its pictures.
    axes = axes / axes.norm(dim=0)
    if not (torch.allclose(axes.T @ axes, pose[:3, :3], atol=0.02) and axes.det() > 0):
        raise ValueError(f"the pose of {name} is not a rotation and a translation")
    pose[:3, :3], pose[:3, 3] = axes.T, -axes.T @ position
    return pose


def is_lost(pose: Tensor) -> bool:
    """Trackers write infinities or NaN for the frames in which they lost their way."""
    return not pose.isfinite().all()


def count_calibrations(frames: Sequence[Frame]) -> int:
    cameras = [frame.camera for frame in [each for each in frames if each.photo] or frames]
    return len({(*camera._kind, *camera.intrinsics[0].tolist()) for camera in cameras})


def attempted(function: Callable[..., _T], *arguments: object) -> _T | FileError:
    try:
        return function(*arguments)
    except FileError as error:
        return error


def survivors(outcomes: Iterable[_T | FileError]) -> list[_T]:
    """A few photos that cannot be used are named and left out. More are a fault of the capture."""
    outcomes = list(outcomes)
    errors = [each for each in outcomes if isinstance(each, FileError)]
    if len(errors) > MINORITY * len(outcomes):
        raise errors[0]
    for error in errors:
        path, cause = error.args
        warn(path, f"{cause}; skipping its frame")
    return [each for each in outcomes if not isinstance(each, FileError)]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _with_masks(root: Path, frames: list[Frame]) -> list[Frame]:
    if all(frame.mask for frame in frames):
        return frames
    named = {frame.mask for frame in frames if frame.mask}
    masks = find_masks(root, {frame.photo for frame in frames if frame.photo}, named)
    return [
        replace(frame, mask=mask.path, mask_inverted=mask.inverted)
        if frame.photo and not frame.mask and (mask := masks.get(frame.photo))
        else frame
        for frame in frames
    ]


def _matched_to_photo(frame: Frame) -> Frame:
    assert frame.photo is not None
    stored, orientation, _ = read_header(frame.photo)
    shown = turned_size(stored, orientation)
    is_turned = _has_proportions(shown, frame.camera) > _has_proportions(stored, frame.camera)
    size = shown if is_turned else stored
    _check_proportions(frame.photo, size, frame.camera)
    camera = frame.camera.resized(*size)
    if not camera.intrinsics.isfinite().all():
        raise FileError(frame.photo, "has a camera whose intrinsics are not finite at its size")
    return replace(frame, camera=camera, orientation=orientation, turned=is_turned)


def _has_proportions(size: tuple[int, int], camera: Camera) -> bool:
    return has_proportions(size, (camera.width, camera.height))


def _check_proportions(path: Path, size: tuple[int, int], camera: Camera) -> None:
    if not _has_proportions(size, camera):
        cause = f"is {size[0]}x{size[1]}, unlike in shape to its camera's "
        turn = ": it was turned, or has lost its EXIF turn" * _has_proportions(size[::-1], camera)
        raise FileError(path, f"{cause}{camera.width}x{camera.height}{turn}")


def _centred(path: Path, capture: Capture, origin: Origin | None) -> Capture:
    """In float32 about `origin`, or else about one that suits the capture."""
    poses = torch.cat([frame.camera.world_to_camera for frame in capture.frames])
    rotations, translations = poses[:, :3, :3], poses[:, :3, 3]
    if origin is None:
        # Far out, a rotation with rounded digits has a transpose that is no inverse.
        positions = torch.linalg.solve(rotations, -translations)
        some_points = capture.points[:: len(capture.points) // len(positions) + 1]
        origin = choose_origin(torch.cat([positions, some_points]).numpy(), _FAR_RADII)
    offset = poses.new_tensor(origin)
    translations += rotations @ offset
    poses, points = poses.float(), (capture.points - offset).float()
    if not (poses.isfinite().all() and points.isfinite().all()):
        raise FileError(path, "has a camera or a point that is not finite in float32")
    frames = [
        replace(frame, camera=replace(frame.camera, world_to_camera=pose[None]))
        for frame, pose in zip(capture.frames, poses, strict=True)
    ]
    return replace(capture, frames=frames, points=points, origin=origin)
