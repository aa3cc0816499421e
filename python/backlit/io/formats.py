"""Which reader or writer a path calls for."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from backlit.io.capture_formats import is_capture
from backlit.io.ellipsoids import PlyConvention, holds_ellipsoids, ply_ellipsoids, write_ellipsoids
from backlit.io.errors import FileError, blaming
from backlit.io.files import replacing
from backlit.io.framing import FRAMING_SUFFIX
from backlit.io.glb import write_glb
from backlit.io.gltf import read_gltf
from backlit.io.obj import read_obj
from backlit.io.ply import read_ply
from backlit.io.ply_mesh import ply_mesh
from backlit.io.stl import read_stl
from backlit.io.volumes import read_volumes, write_volumes
from backlit.scene import Ellipsoids, Mesh, Scene, Volumes

_MESH_READERS = {
    ".obj": read_obj,
    ".ply": lambda path: ply_mesh(path, read_ply(path)),
    ".stl": read_stl,
    ".gltf": read_gltf,
    ".glb": read_gltf,
}
_READERS: dict[str, Callable[[Path], Scene]] = {".safetensors": read_volumes}
#: The writers of each kind of scene, by suffix. A fit stores its scene with the first.
_WRITERS: dict[str, dict[str, Callable[[Path, Any], None]]] = {
    Mesh.kind: {".glb": write_glb},
    Ellipsoids.kind: {".ply": write_ellipsoids},
    Volumes.kind: {".safetensors": write_volumes},
}
#: What the scene in a fit's folder is called, for each kind.
SCENE_FILES = {kind: f"scene{next(iter(writers))}" for kind, writers in _WRITERS.items()}


def read_mesh(path: str | PathLike[str]) -> Mesh:
    """Reads OBJ, PLY, STL, glTF or GLB, with vertices and faces as the file has them."""
    path = _existing(path)
    if path.suffix.lower() not in _MESH_READERS:
        raise FileError(
            path, f"is not a mesh file: its name must end in {', '.join(_MESH_READERS)}"
        )
    return _MESH_READERS[path.suffix.lower()](path)


def read_scene(path: str | PathLike[str], *, ply_convention: PlyConvention | None = None) -> Scene:
    """Reads a mesh, ellipsoids or volumes: from a file, or from the folder of a fit.

    EVER and Gaussian splatting give the same PLY fields other meanings. `ply_convention` says which
    holds where the file does not.
    """
    path = scene_file(path)
    if path.suffix.lower() != ".ply":
        return _READERS.get(path.suffix.lower(), read_mesh)(path)
    ply = read_ply(path)
    return (
        ply_ellipsoids(path, ply, ply_convention) if holds_ellipsoids(ply) else ply_mesh(path, ply)
    )


def write_scene(path: str | PathLike[str], scene: Scene) -> None:
    """Writes a mesh as `.glb`, ellipsoids as `.ply` or volumes as `.safetensors`, atomically."""
    path, writers = Path(path), _WRITERS[scene.kind]
    if path.suffix.lower() not in writers:
        raise FileError(path, f"must end in {' or '.join(writers)} to hold {type(scene).__name__}")
    with replacing(path) as partial:
        writers[path.suffix.lower()](partial, scene)


def scene_file(path: str | PathLike[str]) -> Path:
    """The path itself, or the scene in a fit's folder."""
    path = _existing(path)
    if path.is_dir():
        files = [file for name in SCENE_FILES.values() if (file := path / name).is_file()]
        # Other scenes may stand beside the fit's own, which is the one that has a framing.
        fitted = [file for file in files if Path(f"{file}{FRAMING_SUFFIX}").is_file()]
        if newest := max(fitted or files, key=lambda file: file.stat().st_mtime, default=None):
            return newest
    if is_capture(path):
        raise FileError(path, "is a capture, not a scene; `backlit fit` makes one from it")
    if path.is_dir():
        raise FileError(path, "holds no fitted scene, transforms.json or COLMAP model")
    return path


def _existing(path: str | PathLike[str]) -> Path:
    with blaming(path):
        Path(path).stat()
    return Path(path)
