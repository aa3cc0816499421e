"""From a capture to the views of a fit: decoded side by side, reduced, masked and checked."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backlit.fit.dataset import Dataset, View, resize, unmixed
from backlit.fit.outvoting import odd_ignoring, odd_outlines
from backlit.fit.plan import Plan
from backlit.fit.stereo import require_facing_cameras, with_exif_turns
from backlit.io import Capture, FileError, Frame
from backlit.io.capture import HOLD_OUT_EVERY, attempted, counted, listed, survivors
from backlit.io.errors import warn
from backlit.io.images import to_bytes
from backlit.io.orientation import turned
from backlit.io.photos import is_cut_out, read_photo
from backlit.io.stages import Stages, in_parallel


class _Loaded(NamedTuple):
    view: View
    is_cut_out: bool


def from_capture(path: Path, capture: Capture, plan: Plan, stages: Stages | None = None) -> Dataset:
    def load(frame: Frame) -> _Loaded | FileError:
        return attempted(_load, path, frame, plan)

    loaded = survivors(in_parallel(load, plan.frames, "reading photos", stages))
    strays = [view.name for view, cut_out in loaded if cut_out]
    if strays and plan.alpha == "none" and not plan.has_outlines:
        cause = (
            f"has alpha in only {counted(len(strays), 'photo')}, whose clear pixels are left out"
        )
        warn(path, f"{cause}: {listed(strays)}")
    views = with_exif_turns(path, [each.view for each in loaded], plan.has_outlines)

    def dataset(views: Sequence[View]) -> Dataset:
        train = [view for view in views if view.frame and not view.frame.held_out]
        test = [view for view in views if view.frame and view.frame.held_out and _is_used(view)]
        if not any(map(_is_used, train)):
            raise FileError(path, "has no photo left to train on")
        has_points = len(capture.points) > 0
        return Dataset(
            train,
            test or [view for view in train if _is_used(view)][::HOLD_OUT_EVERY],
            masked=plan.has_outlines,
            points=capture.points.to(plan.request.device) if has_points else None,
            point_colors=capture.point_colors.to(plan.request.device) if has_points else None,
            origin=capture.origin,
            held_out=bool(test),
            masks=plan.masks,
        )

    odd = odd_ignoring(path, views) if "ignore" in (plan.files, plan.alpha) else []
    require_facing_cameras(path, dataset(views))
    if plan.has_outlines:
        odd += odd_outlines(path, views, insisted=plan.request.masks == "object")
    # An outvoted view keeps its place, by which a checkpoint knows it.
    return dataset(
        [_ignored(view) if any(view is each for each in odd) else view for view in views]
    )


def _load(path: Path, frame: Frame, plan: Plan) -> _Loaded:
    assert frame.photo is not None
    width, height = size = plan.size(frame)
    pixels = read_photo(
        frame.photo, frame.camera.width / width if plan.request.downscale is None else 1
    )
    pixels = turned(pixels, frame.turn)
    planes = torch.from_numpy(pixels).unbind(-1)
    cut_out = plan.request.masks != "none" and is_cut_out(pixels)

    alpha, kept = None, []
    if plan.files == "object":
        if (outline := frame.read_mask()) is None and not cut_out:
            raise FileError(path, f"has masks for some photos, but none for {frame.name}")
        alpha = planes[3] / 255 if outline is None else _resized(outline, planes[0].shape[::-1])
    elif plan.alpha == "object":
        alpha = torch.from_numpy(pixels[..., 3] / np.float32(255)) if len(planes) == 4 else None
    elif cut_out:
        kept.append(planes[3] > 127)
    if plan.files == "ignore" and (mask := frame.read_mask()) is not None:
        kept.append(mask > 0.5)

    if pixels.shape[:2] == (height, width) and plan.files != "object":
        image = _as_it_is(pixels, keeps_alpha=alpha is not None)
    else:
        image = _reduced(planes[:3], alpha, size)
    used = None
    for each in kept:
        part = unmixed(_resized(each.float(), size))
        used = part if used is None else used & part
    if used is not None:  # What is ignored must not reach the fit by any route.
        image[..., :3] *= used[..., None]

    def place(tensor: Tensor) -> Tensor:
        return tensor.pin_memory() if plan.on_host else tensor.to(plan.request.device)

    camera = frame.camera.resized(width, height).to(plan.request.device)
    mask = None if used is None or used.all() else place(used)
    return _Loaded(View(frame.name, camera, place(image), mask, frame), cut_out)


def _as_it_is(pixels: NDArray[np.uint8], keeps_alpha: bool) -> Tensor:
    image = np.full((*pixels.shape[:2], 4), 255, np.uint8)
    channels = 4 if keeps_alpha else 3
    image[..., :channels] = pixels[..., :channels]
    return torch.from_numpy(image)


def _reduced(colors: Sequence[Tensor], alpha: Tensor | None, size: tuple[int, int]) -> Tensor:
    """[H, W, 4] bytes with straight alpha. A plane at a time, since a photo in float32 is large."""
    if alpha is None:
        opacity = torch.ones(size[::-1])
        planes = [_resized(plane.float(), size) / 255 for plane in colors]
    elif alpha.shape == size[::-1]:
        opacity, planes = alpha, [plane / 255 for plane in colors]
    else:
        opacity = _resized(alpha, size)
        planes = [_resized(plane / 255 * alpha, size) / opacity.clamp(min=1e-6) for plane in colors]
    return torch.stack([to_bytes(plane) for plane in (*planes, opacity)], -1)


def _resized(plane: Tensor, size: Sequence[int]) -> Tensor:
    return (
        plane
        if plane.shape == (size[1], size[0])
        else resize(plane[None, ..., None], *size)[0, ..., 0]
    )


def _ignored(view: View) -> View:
    return replace(view, mask=torch.zeros_like(view.image[..., 0], dtype=torch.bool))


def _is_used(view: View) -> bool:
    return view.mask is None or bool(view.mask.any())
