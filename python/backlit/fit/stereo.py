"""Whether a capture's cameras fit its photos, told by how well neighbouring photos agree.

A file cannot say that its axes are OpenCV's where OpenGL's were meant, nor whether the photos'
EXIF turns were applied. Only with the right reading does a sweep over depths find many matches.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from backlit.fit.dataset import Dataset, View, resize, sample
from backlit.fit.outvoting import outline_conflict
from backlit.io.capture import listed
from backlit.io.errors import FileError, warn
from backlit.io.orientation import UPRIGHT, turned, turned_size
from backlit.scene import Camera

_T = TypeVar("_T")

_PAIRS, _SIDE, _WINDOW = 8, 64, 7
# Inverse depths up to this many over the baseline, about a pixel apart.
_DEPTHS, _NEAREST = 96, 1.2
# A window matches if it differs from the other photo by less than this share of its own contrast.
_MATCH = 0.4
# With wrong cameras, up to a third of this share matches by chance.
_CONVINCING = 0.2

_AXES = "are its axes OpenCV's instead of OpenGL's, or its matrices inverted?"


def require_facing_cameras(path: Path, dataset: Dataset) -> None:
    """Cameras that look outwards may be right, as in a room. Those that see nothing are not."""
    views = dataset.train
    if dataset.points is not None:
        points = dataset.points[:: len(dataset.points) // 1000 + 1]
        some = _spread(views)
        if 2 * sum(view.camera.sees(points).any() for view in some) < len(some):
            raise FileError(path, f"has cameras that look away from all its points: {_AXES}")
        return

    center = dataset.focus()[0][None]
    behind = torch.cat([view.camera.to_camera(center)[:, 0, 2] < 0 for view in views])
    diverging = len(views) > 2 and float(behind.float().mean()) > 0.75
    if dataset.masked:
        wrong, right = diverging, not diverging
    elif (given := agreement(views)) > _CONVINCING:
        return
    else:
        flipped = agreement([_flipped(view) for view in views])
        wrong, right = _beats(flipped, given), _beats(given, flipped)
    if wrong:
        raise FileError(path, f"has cameras that look away from what its photos show: {_AXES}")
    if diverging and not right:
        warn(path, f"has cameras that look away from each other, and photos that differ: {_AXES}")


def with_exif_turns(path: Path, views: Sequence[View], masked: bool) -> list[View]:
    """The views, turned upright if that is how their cameras describe them.

    A quarter turn is settled by the camera's proportions. A half turn or a flip is settled here.
    """
    doubtful = [index for index, view in enumerate(views) if _doubtful_turn(view) != UPRIGHT]
    if not doubtful:
        return list(views)
    upright = [_upright(view) for view in views]
    as_stored, as_shown = agreement(views, doubtful), agreement(upright, doubtful)
    if masked and not _beats(as_stored, as_shown) and not _beats(as_shown, as_stored):
        as_stored, as_shown = outline_conflict(upright), outline_conflict(views)
    names = listed([views[index].name for index in doubtful])
    if _beats(as_shown, as_stored):
        warn(path, f"turning photos by their EXIF, as its cameras expect: {names}")
        return upright
    if not _beats(as_stored, as_shown):
        warn(path, f"leaving photos as stored, as COLMAP does, despite an EXIF turn: {names}")
    return list(views)


@torch.no_grad()
def agreement(views: Sequence[View], among: Sequence[int] | None = None) -> float:
    """The share of some views' pixels that match the nearest other view at some depth."""
    positions = torch.cat([view.camera.positions for view in views])
    shares = []
    for index in _spread(among or range(len(views))):
        baselines = (positions - positions[index]).norm(dim=-1)
        baseline, other = baselines.where(baselines > 0, torch.inf).min(0)
        if baseline.isfinite():
            shares.append(_matched(views[index], views[int(other)], float(baseline)))
    return sum(shares) / max(1, len(shares))


def _matched(view: View, other: View, baseline: float) -> float:
    (camera, own), (other_camera, theirs) = _thumbnail(view), _thumbnail(other)
    origins, directions = camera.rays()
    steps = torch.arange(_DEPTHS, device=view.device) + 0.5
    points = origins + (baseline * _DEPTHS / _NEAREST / steps)[:, None, None, None] * directions
    visible = other_camera.sees(points.view(-1, 3))
    pixels = other_camera.project(points.view(-1, 3))[0][0].nan_to_num()
    errors = (sample(theirs, pixels).reshape(points.shape) - own).abs().mean(-1)
    errors = _windowed(errors.where(visible.view_as(errors), 1.0))
    planes = own.movedim(-1, 0)
    contrast = _windowed((planes - _windowed(planes)).abs()).mean(0)
    # One grey level keeps flat windows, which match anything, from counting.
    return float((errors.amin(0) + 1 / 255 < _MATCH * contrast).float().mean())


def _beats(share: float, other: float) -> bool:
    return share > 1.5 * other + 0.05


def _thumbnail(view: View) -> tuple[Camera, Tensor]:
    camera = view.camera_within(_SIDE)
    return camera, resize(view.picture()[None, ..., :3], camera.width, camera.height)[0]


def _windowed(planes: Tensor) -> Tensor:
    return avg_pool2d(planes, _WINDOW, 1, _WINDOW // 2, count_include_pad=False)


def _spread(items: Sequence[_T]) -> Sequence[_T]:
    return items[:: -(-len(items) // _PAIRS)]


def _flipped(view: View) -> View:
    pose = view.camera.world_to_camera
    pose = pose * pose.new_tensor([1, -1, -1, 1])[:, None]
    return replace(view, camera=replace(view.camera, world_to_camera=pose))


def _doubtful_turn(view: View) -> int:
    if (frame := view.frame) is None or frame.turned:
        return UPRIGHT
    size = view.camera.width, view.camera.height
    return frame.orientation if turned_size(size, frame.orientation) == size else UPRIGHT


def _upright(view: View) -> View:
    if (turn := _doubtful_turn(view)) == UPRIGHT:
        return view

    def turn_plane(plane: Tensor) -> Tensor:
        return torch.from_numpy(turned(plane.cpu().numpy(), turn)).to(plane)

    mask = None if view.mask is None else turn_plane(view.mask)
    return replace(view, image=turn_plane(view.image), mask=mask)
