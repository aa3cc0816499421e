"""A COLMAP model as a capture. Its axes and pixel centres are those of `Camera`."""

from pathlib import Path

import numpy as np
import torch

from backlit.io.arrays import real_tensor, rigid_matrix
from backlit.io.capture import REDUCTIONS, Capture, Frame, checked_camera, find_mask
from backlit.io.colmap_records import Image, Lens, read_images, read_lenses, read_points
from backlit.io.errors import blaming
from backlit.io.files import find


def find_model(folder: Path) -> Path | None:
    """The `cameras` file of the model in or under a folder."""
    places = ("sparse/0", "sparse", ".", "0", "colmap/sparse/0")
    found = (find(folder, f"{place}/cameras.{kind}") for place in places for kind in ("bin", "txt"))
    return next(filter(None, found), None)


def read_colmap(model: Path, suffix: str) -> Capture:
    """The model whose files are in the folder `model` and end in `suffix`."""
    cameras_path, images_path, points_path = (
        find(model, name + suffix) or model / (name + suffix)
        for name in ("cameras", "images", "points3D")
    )
    lenses: dict[int, Lens] = {}
    with blaming(cameras_path):
        for lens in read_lenses(cameras_path):
            if lenses.setdefault(lens.id, lens) != lens:
                raise ValueError(f"has two different cameras numbered {lens.id}")
        if not lenses:
            raise ValueError("lists no cameras")
    with blaming(points_path):
        rows = list(read_points(points_path)) if points_path.exists() else []
        points, colors = real_tensor(np.reshape(rows, (-1, 6)), "point").split(3, -1)
        if ((colors < 0) | (colors > 255)).any():
            raise ValueError("has a colour that is not from 0 to 255")
    with blaming(images_path):
        images = list(read_images(images_path))
        folder = _photo_folder(model, images)
        frames = [_frame(image, lenses, folder) for image in images]
    return Capture(frames, len(lenses), points.contiguous(), colors / 255)


def _photo_folder(model: Path, images: list[Image]) -> Path | None:
    """The nearest folder of photos, beside the model or up to three levels above it."""
    roots = [model, *model.resolve().parents[:3]]
    for folder in (root / f"images{suffix}" for root in roots for suffix in REDUCTIONS):
        if folder.is_dir() and any(find(folder, image.name) for image in images):
            return folder
    return None


def _frame(image: Image, lenses: dict[int, Lens], folder: Path | None) -> Frame:
    if image.lens_id not in lenses:
        raise ValueError(f"{image.name} uses camera {image.lens_id}, which the model lacks")
    _, size, intrinsics, distortion, fisheye = lenses[image.lens_id]
    pose = torch.from_numpy(rigid_matrix(image.pose[:4], image.pose[4:]))
    camera = checked_camera(image.name, pose, intrinsics, size, distortion, fisheye)
    if folder is None:
        return Frame(image.name, camera, None)
    return Frame(image.name, camera, find(folder, image.name), find_mask(folder.parent, image.name))
