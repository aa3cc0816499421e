"""Ellipsoids in EVER's PLY layout, which has the fields of Gaussian splats but not their sense.

A file of ours says so in a comment, with its version. Where EVER's fields cannot hold a scene, they
get the nearest that they can, and four more fields hold the scales and densities themselves.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import softplus

from backlit.io.errors import blaming, check_version, warn
from backlit.io.ply import Ply, write_ply
from backlit.scene import Ellipsoids
from backlit.scene.ellipsoids import MAX_ALPHA, alphas_of, densities_of

PlyConvention = Literal["ever", "splat"]

_MARK, _VERSION = "backlit ellipsoids version ", 1
_LEAST_SCALE, _GREATEST_SCALE = 3e-4, 250.0
_REST_COUNTS = (0, 9, 24, 45)


def holds_ellipsoids(ply: Ply) -> bool:
    """Whether the fields are those of EVER and of Gaussian splats."""
    return {"f_dc_0", "scale_0", "rot_0"} <= ply.elements.get("vertex", {}).keys()


def ply_ellipsoids(path: Path, ply: Ply, convention: PlyConvention | None) -> Ellipsoids:
    """`convention` says whether a file that backlit did not write is EVER's or holds splats."""
    with blaming(path):
        convention = _convention(ply.comments, convention)
        vertex = ply.elements["vertex"]
        rest_count = sum(name.startswith("f_rest_") for name in vertex)
        if rest_count not in _REST_COUNTS:
            raise ValueError(f"has {rest_count} `f_rest` fields, not one of {_REST_COUNTS}")
        means = _stacked(vertex, ["x", "y", "z"])
        quats = _stacked(vertex, _numbered("rot", 4))
        constant = _stacked(vertex, _numbered("f_dc", 3))
        rest = _stacked(vertex, _numbered("f_rest", rest_count))
        raw_scales = _stacked(vertex, _numbered("scale", 3))
        opacities = _stacked(vertex, ["opacity"])[:, 0].sigmoid()

        if convention == "splat":
            warn(path, "its Gaussians are drawn as solid ellipsoids, which only resemble them")
            scales, densities = _solidified(raw_scales.exp(), opacities)
            rest = rest.reshape(len(means), 3, rest_count // 3).mT
        elif "density" in vertex and _is_ours(ply.comments):
            scales = _stacked(vertex, _numbered("semi_axis", 3))
            densities = _stacked(vertex, ["density"])[:, 0]
        else:
            scales = (softplus(raw_scales) + _LEAST_SCALE).clamp(max=_GREATEST_SCALE)
            densities = densities_of(MAX_ALPHA * opacities, scales)
        features = torch.cat([constant[:, None], rest.reshape(len(means), rest_count // 3, 3)], 1)
        return _finite_only(path, [means, scales, quats, densities, features])


def write_ellipsoids(path: Path, ellipsoids: Ellipsoids) -> None:
    scene = ellipsoids.detach().to("cpu")
    scales, densities = scene.scales.double(), scene.densities.double()
    shares = alphas_of(densities, scales) / MAX_ALPHA
    excess = scales.clamp(_LEAST_SCALE * (1 + 1e-7), _GREATEST_SCALE) - _LEAST_SCALE
    rest = scene.features[:, 1:].flatten(1)
    fields = [
        (["x", "y", "z"], scene.means),
        (["nx", "ny", "nz"], torch.zeros_like(scene.means)),
        (_numbered("f_dc", 3), scene.features[:, 0]),
        (_numbered("f_rest", rest.shape[1]), rest),
        (["opacity"], shares.clamp(1e-38, 1 - 1e-9).logit()[:, None]),
        (_numbered("scale", 3), excess + (-(-excess).expm1()).log()),
        (_numbered("rot", 4), scene.quats),
    ]
    scales_fit = (scales >= _LEAST_SCALE) & (scales <= _GREATEST_SCALE)
    if not (scales_fit.all() and ((shares >= 0) & (shares <= 1)).all()):
        fields += [(_numbered("semi_axis", 3), scales), (["density"], densities[:, None])]
    vertex = {
        name: column
        for names, values in fields
        for name, column in zip(names, values.float().numpy().T, strict=True)
    }
    write_ply(path, vertex, [f"{_MARK}{_VERSION}"])


def _finite_only(path: Path, parts: list[Tensor]) -> Ellipsoids:
    """Trainers do leave a few primitives that have diverged, in scenes that are otherwise good."""
    finite = torch.stack([part.isfinite()[..., None].flatten(1).all(1) for part in parts]).all(0)
    if skipped := int((~finite).sum()):
        warn(path, f"skipping {skipped} of its {len(finite)} primitives, which are not finite")
        parts = [part[finite] for part in parts]
    return Ellipsoids(*parts)


def _is_ours(comments: list[str]) -> bool:
    versions = [each.removeprefix(_MARK) for each in comments if each.startswith(_MARK)]
    for version in versions:
        check_version(version, _VERSION)
    return bool(versions)


def _convention(comments: list[str], asked: PlyConvention | None) -> PlyConvention:
    if asked not in (None, "ever", "splat"):
        raise ValueError(f"cannot be read as {asked!r}: the conventions are 'ever' and 'splat'")
    if _is_ours(comments):
        if asked == "splat":
            raise ValueError("says that it holds backlit's ellipsoids, not Gaussian splats")
        return "ever"
    if asked is None:
        raise ValueError(
            "does not say whether it holds Gaussian splats or EVER's ellipsoids, which have the "
            "same fields; pass --ply-convention splat or --ply-convention ever"
        )
    return asked


def _solidified(deviations: Tensor, opacities: Tensor) -> tuple[Tensor, Tensor]:
    """The solids that have the Gaussians' covariance, and cover as much when seen face on."""
    # A flat Gaussian is as opaque as any; a flat solid needs a thickness that float32 can resolve.
    scales = math.sqrt(5) * deviations.maximum(0.02 * deviations.sort(-1).values[:, 1:2])
    return scales, densities_of(0.55 * opacities, scales)


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{i}" for i in range(count)]


def _stacked(vertex: Mapping[str, NDArray[Any]], names: list[str]) -> Tensor:
    columns = np.empty((len(vertex["x"]), len(names)), np.float32)
    for i, name in enumerate(names):
        with np.errstate(all="ignore"):
            columns[:, i] = vertex[name]
    return torch.from_numpy(columns)
