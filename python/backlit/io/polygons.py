"""What the polygon formats share: vertex columns, and cutting faces into triangles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.int64]


def real_tensor(values: Any, what: str) -> Tensor:
    with np.errstate(over="ignore"):
        tensor = torch.from_numpy(np.array(values, np.float32))
    if not tensor.isfinite().all():
        raise ValueError(f"has a {what} that is not finite")
    return tensor


def index_tensor(indices: NDArray[Any], count: int, what: str) -> Tensor:
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        raise ValueError(f"has a face that names a {what} beyond the {count} that it holds")
    return torch.from_numpy(indices.astype(np.int32))


def unit_colors(channels: NDArray[Any]) -> Tensor:
    """Colours from 0 to 1. Integers, and reals that plainly count to 255, are scaled down."""
    full = 65535 if channels.dtype == np.uint16 else 255
    scaled = channels.dtype.kind != "f" or channels.max(initial=0) > 2
    return real_tensor(channels / (full if scaled else 1), "colour")


def vertex_positions(columns: Mapping[str, NDArray[Any]]) -> Tensor:
    return real_tensor(np.stack([columns[axis] for axis in "xyz"], -1), "vertex")


def vertex_colors(columns: Mapping[str, NDArray[Any]]) -> Tensor | None:
    for names in ("red green blue alpha", "r g b a", "diffuse_red diffuse_green diffuse_blue"):
        present = [columns[name] for name in names.split() if name in columns]
        if len(present) == 4 and not present[3].any():  # Some tools leave alpha unset.
            present.pop()
        if len(present) >= 3:
            return unit_colors(np.stack(present, -1))
    return None


def triangulate(lengths: Indices, corners: NDArray[np.floating[Any]]) -> tuple[Indices, Indices]:
    """Cuts each face of n corners into n - 2 triangles that keep its shape and winding.

    Args:
        lengths: [F], the number of corners of each face.
        corners: [C, 3], the positions of the corners of all faces, end to end.

    Returns:
        The triangles as rows of `corners`, [T, 3], and the face of each, [T].
    """
    if (lengths < 3).any():
        raise ValueError("has a face with fewer than three corners")
    starts = np.cumsum(lengths) - lengths
    firsts = np.cumsum(lengths - 2) - (lengths - 2)
    faces = np.repeat(np.arange(len(lengths)), lengths - 2)
    second = starts[faces] + np.arange(len(faces)) - firsts[faces] + 1
    triangles = np.stack([starts[faces], second, second + 1], -1)

    # A fan is right unless one of its triangles faces against the polygon.
    a, b, c = corners.astype(np.float64)[triangles.T]
    areas = np.cross(b - a, c - a)
    normals = np.add.reduceat(areas, firsts) if len(faces) else areas
    for face in np.unique(faces[(areas * normals[faces]).sum(-1) < 0]):
        outline = corners[starts[face] :][: lengths[face]].astype(np.float64)
        ears = _clip_ears(outline, normals[face])
        triangles[firsts[face] :][: len(ears)] = starts[face] + ears
    return triangles, faces


def _clip_ears(outline: NDArray[np.float64], normal: NDArray[np.float64]) -> Indices:
    """The outline may touch itself, as it does where a slit leads to a hole."""
    ring = np.arange(len(outline))

    def left_of(a: Any, b: Any, points: Any) -> Any:
        return np.cross(b - a, points - a) @ normal

    def is_ear(a: Any, b: Any, c: Any) -> bool:
        if left_of(a, b, c) <= 0:
            return False
        others = outline[ring]
        others = others[(others[:, None] != np.stack([a, b, c])).any(-1).all(-1)]
        sides = [left_of(a, b, others), left_of(b, c, others), left_of(c, a, others)]
        return not (np.min(sides, axis=0) >= 0).any()

    ears = []
    while len(ring) > 2:
        triples = np.stack([ring, np.roll(ring, -1), np.roll(ring, -2)], -1)
        found = next((i for i, triple in enumerate(triples) if is_ear(*outline[triple])), None)
        if found is None:  # What is left has no area or crosses itself: take its flattest corner.
            found = int(np.abs(left_of(*outline[triples.T])).argmin())
        ears.append(triples[found])
        ring = np.roll(ring[ring != triples[found, 1]], -found)
    return np.array(ears)
