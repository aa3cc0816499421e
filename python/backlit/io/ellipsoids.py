"""Ellipsoids in PLY files that have the fields of Gaussian splats.

In version 2 those fields hold the nearest Gaussians, so that splat viewers show the scene, and more
fields hold the ellipsoids themselves. Version 1 is EVER's layout, where the same fields have other
meanings. If it cannot hold a scene, it gets the nearest that it can, and the further fields too.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import softplus

from backlit.io.arrays import centered
from backlit.io.ply import Ply, stacked
from backlit.io.splat_ply import SplatFields, numbered_columns, numbered_fields
from backlit.io.splats import by_coefficient, finite_rows
from backlit.scene import Ellipsoids
from backlit.scene.conversion import nearest_gaussians
from backlit.scene.ellipsoids import MAX_ALPHA, alphas_of, densities_of

PlyConvention = Literal["ever", "splat"]

_MARK = "backlit ellipsoids version"
_LEAST_SCALE, _GREATEST_SCALE = 3e-4, 250.0
_MOST_COEFFICIENTS = 16


def ellipsoids_version(ply: Ply) -> int | None:
    """None for a file that does not say that it holds backlit's ellipsoids."""
    if (version := ply.remark(_MARK)) not in (None, "1", "2"):
        raise ValueError(f"has format version {version}; this backlit reads 1 and 2")
    return None if version is None else int(version)


def ply_ellipsoids(path: Path, ply: Ply) -> Ellipsoids:
    """A file without a version is taken to be EVER's."""
    vertex, version = ply.elements["vertex"], ellipsoids_version(ply)
    fields = SplatFields.read(vertex)
    if fields.scale.shape[1] < 3 or fields.rest.shape[1] >= 3 * _MOST_COEFFICIENTS:
        raise ValueError("has flat splats or harmonics of degree 4, which ellipsoids do not have")

    if version == 2 or (version == 1 and "density" in vertex):
        scales = numbered_fields(vertex, "semi_axis", 3)
        densities = torch.from_numpy(stacked(vertex, ["density"])[:, 0])
    else:
        scales = (softplus(fields.scale) + _LEAST_SCALE).clamp(max=_GREATEST_SCALE)
        densities = densities_of(MAX_ALPHA * fields.opacity.sigmoid(), scales)
    if version == 2:
        constant, rest = numbered_fields(vertex, "ellipsoid_dc", 3), by_coefficient(fields.rest)
    else:
        constant, rest = fields.constant, fields.rest.unflatten(1, (fields.rest.shape[1] // 3, 3))

    means, origin = centered(fields.means, ply.origin)
    parts = [means, scales, fields.rotation, densities, torch.cat([constant[:, None], rest], 1)]
    return Ellipsoids(*finite_rows(path, parts), origin=origin)


def encode_ellipsoids(ellipsoids: Ellipsoids) -> bytes:
    scene = ellipsoids.detach().to("cpu")
    exact = {**_shapes(scene), **numbered_columns("ellipsoid_dc", scene.features[:, 0])}
    return SplatFields.of(nearest_gaussians(scene)).encode(scene.origin, [f"{_MARK} 2"], exact)


def encode_ever(ellipsoids: Ellipsoids) -> bytes:
    scene = ellipsoids.detach().to("cpu")
    scales = scene.scales.double()
    shares = alphas_of(scene.densities.double(), scales) / MAX_ALPHA
    excess = scales.clamp(_LEAST_SCALE * (1 + 1e-7), _GREATEST_SCALE) - _LEAST_SCALE
    fields = SplatFields(
        scene.means.numpy(),
        scene.features[:, 0],
        scene.features[:, 1:].flatten(1),
        shares.clamp(1e-38, 1 - 1e-9).logit(),
        excess + (-(-excess).expm1()).log(),
        scene.quats,
    )
    fits = _within(scales, _LEAST_SCALE, _GREATEST_SCALE) and _within(shares, 0, 1)
    return fields.encode(scene.origin, [f"{_MARK} 1"], {} if fits else _shapes(scene))


def _shapes(scene: Ellipsoids) -> Mapping[str, NDArray[Any]]:
    semi_axes = numbered_columns("semi_axis", scene.scales)
    return {**semi_axes, "density": scene.densities.float().numpy()}


def _within(values: Tensor, least: float, greatest: float) -> bool:
    return bool(((values >= least) & (values <= greatest)).all())
