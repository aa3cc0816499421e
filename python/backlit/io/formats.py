"""Which reader a scene's path calls for."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from backlit.io.arrays import on_the_host
from backlit.io.capture_formats import is_capture
from backlit.io.compressed_ply import compressed_gaussians, is_compressed
from backlit.io.ellipsoids import PlyConvention, ellipsoids_version, ply_ellipsoids
from backlit.io.errors import FileError, blaming, warn
from backlit.io.framing import FRAMING_SUFFIX
from backlit.io.gltf import read_gltf
from backlit.io.obj import read_obj
from backlit.io.ply import Ply, read_ply
from backlit.io.ply_mesh import ply_mesh
from backlit.io.sog import read_sog
from backlit.io.splat import read_splat
from backlit.io.splat_ply import has_splat_fields, is_marked_as_gaussians, ply_gaussians
from backlit.io.spz import read_spz
from backlit.io.stl import read_stl
from backlit.io.volumes import read_volumes
from backlit.io.writers import SUFFIXES
from backlit.scene import Mesh, Scene

_MESH_READERS = {
    ".obj": read_obj,
    ".ply": lambda path: ply_mesh(path, read_ply(path)),
    ".stl": read_stl,
    ".gltf": read_gltf,
    ".glb": read_gltf,
}
_READERS: dict[str, Callable[[Path], Scene]] = {
    **_MESH_READERS,
    ".spz": read_spz,
    ".sog": read_sog,
    ".splat": read_splat,
    ".safetensors": read_volumes,
}
#: What the scene in a fit's folder is called, for each kind.
SCENE_FILES = {kind: f"scene{suffixes[0]}" for kind, suffixes in SUFFIXES.items()}


@on_the_host()
def read_mesh(path: str | PathLike[str]) -> Mesh:
    """Reads OBJ, PLY, STL, glTF or GLB, with vertices and faces as the file has them."""
    path = _existing(path)
    if path.suffix.lower() not in _MESH_READERS:
        raise FileError(
            path, f"is not a mesh file: its name must end in {', '.join(_MESH_READERS)}"
        )
    return _MESH_READERS[path.suffix.lower()](path)


@on_the_host()
def read_scene(path: str | PathLike[str], *, ply_convention: PlyConvention | None = None) -> Scene:
    """Reads a mesh, Gaussians, ellipsoids or volumes: from a file, or from the folder of a fit.

    EVER and Gaussian splatting give the same PLY fields other meanings. A file that does not say
    which it has is read as splats, with a warning, unless `ply_convention` says.
    """
    path = scene_file(path)
    if (suffix := path.suffix.lower()) not in _READERS:
        raise FileError(path, f"is not a scene file: its name must end in {', '.join(_READERS)}")
    if suffix != ".ply":
        return _READERS[suffix](path)
    with blaming(path):
        return _ply_scene(path, read_ply(path), ply_convention)


def _ply_scene(path: Path, ply: Ply, convention: PlyConvention | None) -> Scene:
    if convention not in (None, "ever", "splat"):
        raise ValueError(
            f"cannot be read as {convention!r}: the conventions are 'ever' and 'splat'"
        )
    if is_compressed(ply):
        return compressed_gaussians(path, ply)
    if not has_splat_fields(ply):
        return ply_mesh(path, ply)

    version, holds_gaussians = ellipsoids_version(ply), is_marked_as_gaussians(ply)
    if version == 1 and convention == "splat":
        raise ValueError("says that it holds backlit's ellipsoids, not Gaussian splats")
    if holds_gaussians and convention == "ever":
        raise ValueError("says that it holds Gaussian splats, not EVER's ellipsoids")
    if convention == "ever" or (version and convention is None):
        return ply_ellipsoids(path, ply)
    gaussians = ply_gaussians(path, ply)
    if convention is None and not holds_gaussians:
        warn(path, "reading it as Gaussian splats; if EVER made it, pass --ply-convention ever")
    return gaussians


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
