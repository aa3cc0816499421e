"""A COLMAP model as a capture. Its axes and pixel centres are those of `Camera`."""

import math
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from backlit.io.arrays import real_tensor, rigid_matrix
from backlit.io.capture import (
    REDUCTIONS,
    Capture,
    Frame,
    checked_camera,
    completed,
    listed,
)
from backlit.io.colmap_records import Image, Lens, read_images, read_lenses, read_points
from backlit.io.errors import blaming, warn
from backlit.io.files import find
from backlit.io.masks import photos_in
from backlit.io.origin import Origin


def find_models(folder: Path) -> list[Path]:
    """The `cameras` file of each model in or under a folder.

    Where photos fall into groups that it cannot join, COLMAP numbers a model for each.
    """
    for parent in (folder / "sparse", folder, folder / "colmap" / "sparse"):
        _, names, _ = next(os.walk(parent), ("", [], []))
        places = [*sorted(filter(str.isdecimal, names), key=int), "."]
        found = (
            find(parent, f"{place}/cameras.bin") or find(parent, f"{place}/cameras.txt")
            for place in places
        )
        if models := list(filter(None, found)):
            return models
    return []


def is_model_file(path: Path) -> bool:
    names = ("cameras", "images", "points3d", "rigs", "frames")
    return path.stem.lower() in names and path.suffix.lower() in (".bin", ".txt")


def largest_model(models: list[Path]) -> Path:
    """The first of those with the most images."""

    def images(model: Path) -> int:
        with suppress(ValueError):
            return sum(1 for _ in read_images(_file(model, "images")))
        return 0

    return max(models, key=images) if len(models) > 1 else models[0]


def read_colmap(model: Path, origin: Origin | None) -> Capture:
    """The model of which `model` is any one file."""
    cameras_path, images_path, points_path = (
        _file(model, name) for name in ("cameras", "images", "points3D")
    )
    lenses: dict[int, Lens] = {}
    with blaming(cameras_path):
        for lens in read_lenses(cameras_path):
            if lenses.setdefault(lens.id, lens) != lens:
                raise ValueError(f"has two different cameras numbered {lens.id}")
        if not lenses:
            raise ValueError("lists no cameras")
    with blaming(points_path):
        rows = np.reshape(list(read_points(points_path)) if points_path.exists() else [], (-1, 6))
        colors = real_tensor(rows, "point")[:, 3:]
        if ((colors < 0) | (colors > 255)).any():
            raise ValueError("has a colour that is not from 0 to 255")
    with blaming(images_path):
        images = list(read_images(images_path))
        root, folder = _photo_folder(model.parent, images)
        frames = [_frame(image, lenses, folder) for image in images]
    _warn_of_unposed(model.parent, {frame.photo for frame in frames if frame.photo})
    capture = Capture(frames, len(lenses), torch.from_numpy(rows[:, :3]), colors / 255)
    return completed(model.parent, root, capture, origin)


def _file(model: Path, stem: str) -> Path:
    name = stem + model.suffix
    return find(model.parent, name) or model.with_name(name)


def _photo_folder(model: Path, images: list[Image]) -> tuple[Path, Path | None]:
    """The capture's folder, up to three levels above the model, and that of its photos."""
    roots = [model, *model.resolve().parents[:3]]
    places = [(root, root / f"images{suffix}") for root in roots for suffix in REDUCTIONS]
    for root, folder in [*places, *((root, root) for root in roots[:3])]:
        if folder.is_dir() and any(find(folder, image.name) for image in images):
            return root, folder
    return model, None


def _frame(image: Image, lenses: dict[int, Lens], folder: Path | None) -> Frame:
    if image.lens_id not in lenses:
        raise ValueError(f"{image.name} uses camera {image.lens_id}, which the model lacks")
    _, size, intrinsics, distortion, fisheye = lenses[image.lens_id]
    pose = np.full((4, 4), np.nan)
    if all(map(math.isfinite, image.pose)):
        pose = rigid_matrix(image.pose[:4], image.pose[4:])
    camera = checked_camera(
        image.name, torch.from_numpy(pose), intrinsics, size, distortion, fisheye
    )
    return Frame(image.name, camera, folder and find(folder, image.name))


def _warn_of_unposed(model: Path, posed: set[Path]) -> None:
    photos = [each for folder in {photo.parent for photo in posed} for each in photos_in(folder)]
    if unposed := sorted(photo.name for photo in photos if photo not in posed):
        total = len(posed) + len(unposed)
        warn(model, f"has no pose for {len(unposed)} of {total} photos: {listed(unposed)}")
