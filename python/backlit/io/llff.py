"""LLFF's `poses_bounds.npy`, with a row of 17 numbers for each photo, in the order of their names.

A row is a 3x5 matrix and two depths. The matrix's columns are the camera's down, right and
backward, its position, and its height, width and focal length.
"""

from pathlib import Path

import numpy as np
import torch

from backlit.io.capture import (
    REDUCTIONS,
    Capture,
    Frame,
    checked_camera,
    completed,
    count_calibrations,
    inverted_pose,
)
from backlit.io.errors import blaming
from backlit.io.masks import photos_in
from backlit.io.npy import read_npy
from backlit.io.origin import Origin

FILE_NAME = "poses_bounds.npy"


def read_llff(path: Path, origin: Origin | None) -> Capture:
    with blaming(path):
        with np.errstate(invalid="ignore", over="ignore"):  # What is not finite is named below.
            rows = read_npy(path).astype(np.float64)
        if rows.ndim != 2 or rows.shape[1] != 17:
            raise ValueError(f"must have 17 numbers a row, but has the shape {list(rows.shape)}")
        folders = [photos_in(path.parent / f"images{suffix}") for suffix in REDUCTIONS]
        photos = next((each for each in folders if len(each) == len(rows)), [])
        if not photos and any(folders):
            raise ValueError(
                f"has {len(rows)} poses for {len(next(filter(None, folders)))} photos, "
                "and no names by which to match them"
            )
        frames = []
        for index, matrix in enumerate(torch.from_numpy(rows[:, :15]).reshape(-1, 3, 5)):
            photo = photos[index] if photos else None
            name = photo.name if photo else f"{index:04}"
            down, right, backward, position, lens = matrix.T
            height, width, focal = lens.tolist()
            pose = inverted_pose(name, torch.stack([right, down, -backward], 1), position)
            intrinsics = focal, focal, width / 2, height / 2
            sides = lens.nan_to_num().tolist()  # The intrinsics tell if they are not finite.
            camera = checked_camera(name, pose, intrinsics, (round(sides[1]), round(sides[0])))
            frames.append(Frame(name, camera, photo))
    none = torch.zeros(0, 3)
    capture = Capture(frames, count_calibrations(frames), none.double(), none)
    return completed(path, path.parent, capture, origin)
