"""What `backlit info` says of a path."""

from os import PathLike
from typing import Any

from backlit.io.ellipsoids import holds_ellipsoids
from backlit.io.formats import is_capture, read_capture, read_scene, scene_file
from backlit.io.ply import read_ply
from backlit.io.ply_mesh import ply_mesh
from backlit.scene import Mesh, Scene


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
    scene: Scene
    if path.suffix.lower() != ".ply":
        scene = read_scene(path)
    elif not holds_ellipsoids(ply := read_ply(path)):
        scene = ply_mesh(path, ply)
    else:  # Counting them needs no convention.
        count = len(ply.elements["vertex"]["f_dc_0"])
        return {"kind": "ellipsoids", "primitives": count, "vertices": count}
    if not isinstance(scene, Mesh):
        return {"kind": "volumes", "primitives": len(scene)}
    vertices = len(scene.vertices)
    counts = {"kind": "mesh", "triangles": len(scene), "vertices": vertices}
    if not len(scene):
        counts |= {"kind": "points", "points": vertices}
    return counts | ({"bounds": scene.bounds().tolist()} if vertices else {})
