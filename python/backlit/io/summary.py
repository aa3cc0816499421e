"""What `backlit info` says of a path."""

from os import PathLike
from typing import Any

from backlit.io.capture_formats import is_capture, read_capture
from backlit.io.ellipsoids import holds_ellipsoids
from backlit.io.formats import read_scene, scene_file
from backlit.io.ply import read_ply
from backlit.io.ply_mesh import ply_mesh


def describe(path: str | PathLike[str]) -> dict[str, Any]:
    """The kind of a file or folder, and what it holds in numbers."""
    if is_capture(path):
        capture = read_capture(path)
        return {
            "kind": "capture",
            "cameras": capture.cameras,
            "images": len(capture.frames),
            "points": len(capture.points),
            "missing_photos": len(capture.missing) + sum(not each.photo for each in capture.frames),
        }
    path = scene_file(path)
    if path.suffix.lower() != ".ply":
        return read_scene(path).summary()
    if not holds_ellipsoids(ply := read_ply(path)):
        return ply_mesh(path, ply).summary()
    count = len(ply.elements["vertex"]["f_dc_0"])  # Counting them needs no convention.
    return {"kind": "ellipsoids", "primitives": count, "vertices": count}
