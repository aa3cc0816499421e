"""The formats in which each kind of scene can be written, and what each cannot hold."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from backlit._operators.ellipsoids import CONSTANT_HARMONIC
from backlit.io import losses, spz
from backlit.io.arrays import centered, on_the_host
from backlit.io.compressed_ply import GREATEST_HARMONIC, encode_compressed_ply
from backlit.io.ellipsoids import PlyConvention, encode_ellipsoids, encode_ever
from backlit.io.errors import FileError, blaming, warn
from backlit.io.files import replacing
from backlit.io.glb import encode_glb
from backlit.io.losses import Capacity
from backlit.io.mesh_writers import Files, obj_files, ply_files, stl_files
from backlit.io.sog import encode_sog
from backlit.io.splat import encode_splat
from backlit.io.splat_ply import encode_splat_ply
from backlit.io.volumes import write_volumes
from backlit.scene import Ellipsoids, Gaussians, Mesh, Scene, Volumes
from backlit.scene.material import PHYSICAL_TEXTURES

Writer = Callable[[Path, Any], None]

_COLORS = ("colors", "color", "texture", "emission_texture")
#: What only a GLB holds, and what no file does.
_PHYSICAL = ("metallic", "roughness", *PHYSICAL_TEXTURES)
_FEATURES = "features"

SPZ_CAPACITY = Capacity(
    degree=4,
    harmonic=1,
    color=CONSTANT_HARMONIC / 2 / spz.COLOR_SCALE,
    scales=(math.exp(spz.LEAST_LOGARITHM), math.exp(spz.LEAST_LOGARITHM + 16)),
    position_steps=2**23,
    origin=False,
)


@on_the_host()
def write_scene(
    path: str | PathLike[str],
    scene: Scene,
    *,
    ply_convention: PlyConvention | None = None,
    placement: Tensor | None = None,
) -> None:
    """Writes a scene in the format that the suffix names, whole or not at all.

    Values are rounded as the format has it. Any other change gives a `FileWarning`.

    Args:
        ply_convention: "ever" gives ellipsoids EVER's own layout, which splat viewers misread.
        placement: [4, 4], for a mesh in a GLB. Other programs show it so moved, as when it is to
            stand upright; `read_scene` gives it back as it is.
    """
    path, writers = Path(path), _WRITERS[scene.kind]
    if ply_convention == "ever":
        if not isinstance(scene, Ellipsoids):
            raise FileError(path, f"cannot hold {type(scene).__name__} in EVER's layout")
        writers = {".ply": _ellipsoids(encode_ever)}
    if placement is not None and isinstance(scene, Mesh):
        writers = {".glb": partial(_write_glb, placement=placement)}
    if (suffix := matching_suffix(path, writers)) is None:
        raise FileError(path, f"must end in {' or '.join(writers)} to hold {type(scene).__name__}")
    with blaming(path):
        writers[suffix](path, _storable(scene))


def matching_suffix(path: Path, suffixes: Iterable[str]) -> str | None:
    """The longest with which the name ends, in any case."""
    return max(filter(path.name.lower().endswith, suffixes), key=len, default=None)


def write_files(path: Path, files: Files) -> None:
    """Beside `path`. None takes its place until all are written."""
    with ExitStack() as stack:
        for name, content in reversed(files.items()):
            stack.enter_context(replacing(path.with_name(name))).write_bytes(content)


def _storable(scene: Scene) -> Scene:
    """In float32 on the CPU. Positions in float64 that are far out get an origin before that."""
    scene = scene._map(cache(lambda tensor: tensor.detach().cpu()))  # Shared textures stay shared.
    name = next(each for each in ("vertices", "means", "positions") if hasattr(scene, each))
    if (points := getattr(scene, name)).dtype == torch.float64:
        points, origin = centered(points.numpy(), scene.origin)
        scene = replace(scene, origin=origin, **{name: points})
    if isinstance(scene, Volumes):  # Their voxels may stay in 16 bits.
        return scene
    return scene._map(
        cache(lambda tensor: tensor.float() if tensor.is_floating_point() else tensor)
    )


def _write_glb(path: Path, mesh: Mesh, placement: Tensor | None = None) -> None:
    losses.warn_of_clipping(path, mesh, *_PHYSICAL)
    losses.warn_of_leaving_out(path, mesh, _FEATURES)
    write_files(path, {path.name: encode_glb(_checked(path, mesh), placement)})


def _write_obj(path: Path, mesh: Mesh) -> None:
    if mesh.colors is not None and (mesh.colors[:, 3:] < 1).any():
        warn(path, "the format leaves out the opacity of `colors`")
    losses.warn_of_leaving_out(path, mesh, *_PHYSICAL, _FEATURES)
    write_files(path, obj_files(path.name, _checked(path, mesh)))


def _write_ply(path: Path, mesh: Mesh) -> None:
    losses.warn_of_leaving_out(path, mesh, "emission", "emission_texture", *_PHYSICAL, _FEATURES)
    write_files(path, ply_files(path.name, _checked(path, mesh)))


def _write_stl(path: Path, mesh: Mesh) -> None:
    losses.require_sound(mesh)
    losses.warn_of_leaving_out(path, mesh, *_COLORS, "emission", *_PHYSICAL, _FEATURES)
    losses.warn_of_origin(path, mesh)
    write_files(path, stl_files(path.name, mesh))


def _checked(path: Path, mesh: Mesh) -> Mesh:
    losses.require_sound(mesh)
    losses.warn_of_clipping(path, mesh, *_COLORS)
    return mesh


def _write_gaussians(path: Path, gaussians: Gaussians) -> None:
    losses.warn_of_diverged(path, gaussians)
    losses.warn_of_clipping(path, gaussians, "opacities")
    write_files(path, {path.name: encode_splat_ply(gaussians)})


def _compact(encode: Callable[[Gaussians], bytes], capacity: Capacity) -> Writer:
    def write(path: Path, gaussians: Gaussians) -> None:
        losses.warn_of_clipping(path, gaussians, "opacities")
        scene = losses.reduced_to(capacity, path, gaussians)
        write_files(path, {path.name: encode(scene)})

    return write


def _ellipsoids(encode: Callable[[Ellipsoids], bytes]) -> Writer:
    def write(path: Path, ellipsoids: Ellipsoids) -> None:
        losses.warn_of_diverged(path, ellipsoids)
        write_files(path, {path.name: encode(ellipsoids)})

    return write


def _write_volumes(path: Path, volumes: Volumes) -> None:
    losses.require_finite(volumes)
    with replacing(path) as unfinished:
        write_volumes(unfinished, volumes)


#: A fit stores its scene with the first of its kind.
_WRITERS: dict[str, dict[str, Writer]] = {
    Mesh.kind: {".glb": _write_glb, ".obj": _write_obj, ".ply": _write_ply, ".stl": _write_stl},
    Gaussians.kind: {
        ".ply": _write_gaussians,
        ".compressed.ply": _compact(encode_compressed_ply, Capacity(3, GREATEST_HARMONIC)),
        ".spz": _compact(spz.encode_spz, SPZ_CAPACITY),
        ".sog": _compact(encode_sog, Capacity(3)),
        ".splat": _compact(encode_splat, Capacity(0, color=0.5, antialiased=False, origin=False)),
    },
    Ellipsoids.kind: {".ply": _ellipsoids(encode_ellipsoids)},
    Volumes.kind: {".safetensors": _write_volumes},
}
SUFFIXES = {kind: list(writers) for kind, writers in _WRITERS.items()}
