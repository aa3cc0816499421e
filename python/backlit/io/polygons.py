"""Cutting polygons into triangles: a fan where that is right, and otherwise by clipping ears."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

# Clipping ears takes time as the square of the corners: seconds at this many.
_MOST_CONCAVE_CORNERS = 10_000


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
        ears = _clip_ears(_flattened(outline, normals[face]))
        triangles[firsts[face] :][: len(ears)] = starts[face] + ears
    return triangles, faces


def _flattened(outline: NDArray[np.float64], normal: NDArray[np.float64]) -> NDArray[np.float64]:
    """[2, n], anticlockwise. Dropping an axis rounds nothing, so corners in line stay in line."""
    axis = int(np.abs(normal).argmax())
    kept = [(axis + 1) % 3, (axis + 2) % 3]
    return outline.T[kept if normal[axis] > 0 else kept[::-1]]


def _clip_ears(points: NDArray[np.float64]) -> Indices:
    """The outline may touch itself, as it does where a slit leads to a hole."""
    x, y = points
    count = len(x)
    if count > _MOST_CONCAVE_CORNERS:
        raise ValueError(
            f"has a concave face of {count} corners; the most is {_MOST_CONCAVE_CORNERS}"
        )
    before, after = np.roll(np.arange(count), 1), np.roll(np.arange(count), -1)
    remains = np.ones(count, bool)

    def left_of(a: Any, b: Any, c: Any) -> Any:
        return (x[b] - x[a]) * (y[c] - y[a]) - (y[b] - y[a]) * (x[c] - x[a])

    def is_ear(b: int) -> bool:
        a, c = before[b], after[b]
        if not remains[b] or left_of(a, b, c) <= 0:
            return False
        inside = np.flatnonzero(remains & (left_of(c, a, slice(None)) >= 0))
        inside = inside[left_of(a, b, inside) >= 0]
        inside = inside[left_of(b, c, inside) >= 0]
        return bool((points[:, inside, None] == points[:, None, [a, b, c]]).all(0).any(-1).all())

    # Only the neighbours of a clipped corner can become ears, so only they are tried again.
    ears, candidates = [], deque(range(count))
    for _ in range(count - 2):
        while candidates:
            if is_ear(corner := candidates.popleft()):
                break
        else:  # What is left has no area or crosses itself: take its flattest corner.
            ring = np.flatnonzero(remains)
            corner = int(ring[np.abs(left_of(before[ring], ring, after[ring])).argmin()])
        a, c = before[corner], after[corner]
        ears.append((a, corner, c))
        after[a], before[c], remains[corner] = c, a, False
        candidates += (a, c)
    return np.array(ears)
