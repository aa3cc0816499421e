"""What `backlit info` says of a path."""

from os import PathLike
from typing import Any

from backlit.io.capture_formats import is_capture, read_capture
from backlit.io.ellipsoids import PlyConvention
from backlit.io.formats import read_scene, scene_file


def describe(
    path: str | PathLike[str], ply_convention: PlyConvention | None = None
) -> dict[str, Any]:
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
    scene = read_scene(path, ply_convention=ply_convention)
    facts = scene.summary()
    if scene_file(path).suffix.lower() == ".ply":  # To PLY, any primitive is a vertex.
        facts.setdefault("vertices", len(scene))
    return facts | ({"origin": scene.origin} if any(scene.origin) else {})
