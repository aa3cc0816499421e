"""What a file cannot hold of a scene, beyond its format's rounding. It is said, or refused."""

import math
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from backlit.io.errors import warn
from backlit.io.origin import ZERO, format_origin
from backlit.io.splats import are_finite, base_colors, reordered
from backlit.scene import Gaussians, Mesh, Scene
from backlit.scene.protocol import Medium

# Clipping by less than half a step of eight bits changes no more than rounding does.
_ROUNDING = 0.5 / 255
# A position's step may be this share of the usual splat's width. No splat is moved unless it is so
# many times as far out as the usual one.
_STEP_IN_WIDTHS, _FAR = 1 / 64, 64


class Capacity(NamedTuple):
    """What a compact format holds of Gaussians."""

    degree: int
    #: How far a harmonic above degree 0 may be from zero, and a base colour from ½.
    harmonic: float = math.inf
    color: float = math.inf
    #: The range of a splat's greatest standard deviation.
    scales: tuple[float, float] = (0, math.inf)
    #: How many steps a position has on each side of zero, if they are even.
    position_steps: float = math.inf
    antialiased: bool = True
    origin: bool = True


def reduced_to(capacity: Capacity, path: Path, gaussians: Gaussians) -> Gaussians:
    """The Gaussians that can be drawn, with the harmonics that there is room for."""
    scene = reordered(gaussians, warn_of_diverged(path, gaussians) & gaussians.quats.any(-1))
    if scene.degree > capacity.degree:
        warn(path, f"the format leaves out the harmonics above degree {capacity.degree}")
        scene = replace(scene, features=scene.features[:, : (capacity.degree + 1) ** 2])
    scene = _drawn_in(capacity, path, scene)
    widths = scene.scales.abs().amax(-1, keepdim=True)
    excesses = {
        "harmonics": scene.features[:, 1:].flatten(1).abs() > capacity.harmonic + _ROUNDING,
        "colours": (base_colors(scene) - 0.5).abs() > capacity.color + _ROUNDING,
        "scales": widths != widths.clamp(*capacity.scales),
    }
    counts = {name: int(beyond.any(-1).sum()) for name, beyond in excesses.items()}
    if clipped := [f"the {name} of {count}" for name, count in counts.items() if count]:
        warn(path, f"the format's range clips {' and '.join(clipped)} of {len(scene)} splats")
    if scene.antialiased and not capacity.antialiased:
        warn(path, "the format cannot say that the splats are antialiased")
    if not capacity.origin:
        warn_of_origin(path, scene)
        scene = replace(scene, origin=ZERO)
    return scene


def _drawn_in(capacity: Capacity, path: Path, scene: Gaussians) -> Gaussians:
    """A far floater would leave the others coarse steps. Nearer and smaller, it looks alike."""
    if capacity.position_steps == math.inf or not len(scene):
        return scene
    distances, width = scene.means.abs().amax(-1), scene.scales.abs().amax(-1).median()
    reach = max(capacity.position_steps * _STEP_IN_WIDTHS * width, _FAR * distances.median())
    if not (reach and (count := int((distances > reach).sum()))):
        return scene
    warn(
        path, f"the format's range brings {count} splats in to {reach:.3g}, and shrinks them alike"
    )
    shares = (reach / distances).clamp(max=1)[:, None]
    return replace(scene, means=shares * scene.means, scales=shares * scene.scales)


def warn_of_origin(path: Path, scene: Scene) -> None:
    if any(scene.origin):
        warn(path, f"the format has no origin: add {format_origin(scene.origin)} to its positions")


def warn_of_diverged(path: Path, medium: Medium) -> Tensor:
    """Which primitives are finite, [P]."""
    finite = are_finite([values.float() for _, values in _real_fields(medium)])
    if lost := int((~finite).sum()):
        warn(path, f"{lost} of the {len(medium)} primitives are not finite, and will not be shown")
    return finite


def warn_of_clipping(path: Path, scene: Scene, *names: str) -> None:
    """For the fields of a scene or of its materials that a file holds from 0 to 1."""
    ranges: dict[str, list[float]] = {}
    for name, values in _real_fields(scene):
        if name in names and values.numel():
            ranges.setdefault(name, []).extend(map(float, values.nan_to_num().aminmax()))
    for name, ends in ranges.items():
        if max(-min(ends), max(ends) - 1) > _ROUNDING:
            span = f"from {min(ends):.4g} to {max(ends):.4g}"
            warn(path, f"`{name}` {span} is clipped to between 0 and 1")


def warn_of_leaving_out(path: Path, mesh: Mesh, *names: str) -> None:
    """For the fields of a mesh or of its materials that a file has no place for."""
    if present := sorted({name for name, _ in _real_fields(mesh) if name in names}):
        warn(path, f"the format leaves out {', '.join(f'`{name}`' for name in present)}")


def require_finite(scene: Scene) -> None:
    for name, values in _real_fields(scene):
        if not values.float().isfinite().all():
            raise ValueError(f"cannot hold `{name}` with a value that is not finite in float32")


def require_sound(mesh: Mesh) -> None:
    require_finite(mesh)
    colors = [mesh.colors, *(t for each in mesh.materials for t in (each.color, each.texture))]
    if any(each is not None and not each.is_floating_point() for each in colors):
        raise ValueError("cannot hold colours that are integers; they must run from 0 to 1")
    for name, indices, rows in [
        ("triangles", mesh.triangles, mesh.vertices),
        ("uv_triangles", mesh.uv_triangles, mesh.uv),
        ("material_ids", mesh.material_ids, mesh.materials),
    ]:
        if (
            indices is not None
            and rows is not None
            and ((indices < 0) | (indices >= len(rows))).any()
        ):
            raise ValueError(
                f"cannot hold `{name}` that name rows beyond the {len(rows)} there are"
            )


def _real_fields(scene: Scene) -> Iterator[tuple[str, Tensor]]:
    """Its own, and those of a mesh's materials."""
    for owner in (scene, *getattr(scene, "materials", ())):
        for name in (each.name for each in fields(owner)):
            if torch.is_tensor(values := getattr(owner, name)) and values.is_floating_point():
                yield name, values
            elif name in ("metallic", "roughness") and values is not None:
                yield name, torch.tensor(float(values))
