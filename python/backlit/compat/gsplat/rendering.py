"""gsplat's `rasterization`, from the two steps of `render_gaussians`."""

import math
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from backlit._core import ArgumentError
from backlit._operators import choice
from backlit.compat._errors import PeerFunctions

__all__ = ["rasterization"]

RenderMode = Literal["RGB", "D", "ED", "RGB+D", "RGB+ED"]
RasterizeMode = Literal["classic", "antialiased"]
CameraModel = Literal["pinhole", "ortho", "fisheye"]

_LENSES = ("pinhole", "orthographic", "fisheye")
_NAMES = {
    "background": "backgrounds",
    "blur": "eps2d",
    "covariances": "covars",
    "degree": "sh_degree",
    "features": "colors",
    "intrinsics": "Ks",
    "world_to_camera": "viewmats",
}
_NATIVE = PeerFunctions(_NAMES, "rasterization")


def rasterization(
    means: Tensor,
    quats: Tensor | None,
    scales: Tensor | None,
    opacities: Tensor,
    colors: Tensor | None,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    eps2d: float = 0.3,
    sh_degree: int | None = None,
    packed: bool = True,
    tile_size: int = 16,
    backgrounds: Tensor | None = None,
    render_mode: RenderMode = "RGB",
    sparse_grad: bool = False,
    absgrad: bool = False,
    rasterize_mode: RasterizeMode = "classic",
    channel_chunk: int = 32,
    distributed: bool = False,
    camera_model: CameraModel = "pinhole",
    segmented: bool = False,
    covars: Tensor | None = None,
    with_ut: bool = False,
    with_eval3d: bool = False,
    radial_coeffs: Tensor | None = None,
    tangential_coeffs: Tensor | None = None,
    thin_prism_coeffs: Tensor | None = None,
    ftheta_coeffs: object = None,
    rolling_shutter: object = None,
    viewmats_rs: Tensor | None = None,
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """The pictures [..., C, height, width, X], their alphas [..., C, height, width, 1], and `meta`.

    `tile_size`, `sparse_grad`, `channel_chunk` and `segmented` change nothing. `packed` changes
    only `meta`, and has to wait for the device to count its rows.
    """
    _refuse(
        distributed=distributed,
        with_ut=with_ut,
        with_eval3d=with_eval3d,
        radial_coeffs=radial_coeffs is not None,
        tangential_coeffs=tangential_coeffs is not None,
        thin_prism_coeffs=thin_prism_coeffs is not None,
        ftheta_coeffs=ftheta_coeffs is not None,
        rolling_shutter=getattr(rolling_shutter, "name", rolling_shutter) not in (None, "GLOBAL"),
        viewmats_rs=viewmats_rs is not None,
    )
    choice("rasterization", "render_mode", render_mode, get_args(RenderMode))
    if not render_mode.startswith("RGB"):
        colors = sh_degree = backgrounds = None
    elif colors is None:
        raise ArgumentError(f"rasterization: `render_mode` {render_mode!r} needs `colors`")
    if Ks.shape[-2:] != (3, 3):
        raise ArgumentError(
            f"rasterization: `Ks` must have shape [..., C, 3, 3], but has {list(Ks.shape)}"
        )

    numbers = Ks.flatten(-2)
    inputs = {
        "means": means,
        "scales": scales,
        "quats": quats,
        "covariances": covars,
        "opacities": opacities,
        "world_to_camera": viewmats,
        "intrinsics": torch.cat([numbers[..., 0:5:4], numbers[..., 2:6:3]], -1),
    }
    size = {"height": int(height), "width": int(width)}
    options = {
        **size,
        "lens": _LENSES[
            choice("rasterization", "camera_model", camera_model, get_args(CameraModel))
        ],
        "antialiased": choice(
            "rasterization", "rasterize_mode", rasterize_mode, get_args(RasterizeMode)
        ),
        "near": float(near_plane),
        "far": float(far_plane),
        "blur": float(eps2d),
        "min_radius": float(radius_clip),
    }
    splats = _project(inputs, colors, sh_degree, options)
    meta = _per_splat(splats, packed)
    probe = _AbsoluteGradient.probe(splats["means2d"], meta) if absgrad else None
    images = _blend(splats, colors, sh_degree, backgrounds, probe, size, render_mode != "RGB")

    render, alphas = images["color"], images["opacity"].unsqueeze(-1)
    if render_mode != "RGB":
        depth = images["depth"].unsqueeze(-1)
        if render_mode.endswith("ED"):
            depth = depth / alphas.clamp(min=1e-10)
        render = depth if colors is None else torch.cat([render, depth], -1)
    meta.update(
        size,
        n_batches=math.prod(means.shape[:-2]),
        n_cameras=viewmats.shape[-3],
        tile_size=tile_size,
        tile_width=-(-size["width"] // tile_size),
        tile_height=-(-size["height"] // tile_size),
    )
    return render, alphas, meta


def _refuse(**given: bool) -> None:
    for name, is_given in given.items():
        if is_given:
            raise NotImplementedError(
                f"rasterization: `{name}` selects another method than splatting, which backlit "
                "does not have. backlit.torch.render_gaussians takes distorted lenses."
            )


def _project(
    inputs: dict[str, Any], colors: Tensor | None, degree: int | None, options: dict[str, Any]
) -> dict[str, Tensor]:
    """The splats [..., C, N, ·] of any number of scenes."""
    if inputs["means"].ndim <= 2:
        return _NATIVE._project_gaussians(inputs, colors, degree, options, ("conics",))

    count = len(inputs["means"])
    arrays = {**inputs, "colors": colors}
    for name, array in arrays.items():
        if array is not None and (array.ndim == 0 or len(array) != count or count == 0):
            raise ArgumentError(
                f"rasterization: `{name}` must have the leading axes of `means`, none of them empty"
            )
    unbound = {name: array.unbind() for name, array in arrays.items() if array is not None}
    scenes = [{name: parts[i] for name, parts in unbound.items()} for i in range(count)]
    found = [_project(scene, scene.pop("colors", None), degree, options) for scene in scenes]
    return {name: torch.stack([each[name] for each in found]) for name in found[0]}


def _per_splat(splats: dict[str, Tensor], packed: bool) -> dict[str, Any]:
    """That part of `meta`. Packed, `splats["means2d"]` is remade from the packed centres."""
    meta: dict[str, Any] = {name: splats[name] for name in ("radii", "means2d", "depths", "conics")}
    meta["opacities"] = splats["splats"][..., 3]
    if not packed:
        return meta | dict.fromkeys(("batch_ids", "camera_ids", "gaussian_ids"))

    views = splats["depths"].shape[:-1]
    by_scene = (math.prod(views[:-1]), *splats["depths"].shape[-2:])
    ids = splats["radii"][..., 0].reshape(by_scene).nonzero(as_tuple=True)
    meta = {
        name: array.reshape(by_scene + array.shape[len(views) + 1 :])[ids]
        for name, array in meta.items()
    }
    centres = meta["means2d"].new_zeros(*by_scene, 2).index_put(ids, meta["means2d"])
    splats["means2d"] = centres.reshape(splats["means2d"].shape)
    return meta | dict(zip(("batch_ids", "camera_ids", "gaussian_ids"), ids, strict=True))


def _blend(
    splats: dict[str, Tensor],
    colors: Tensor | None,
    degree: int | None,
    backgrounds: Tensor | None,
    probe: Tensor | None,
    size: dict[str, int],
    with_depth: bool,
) -> dict[str, Tensor]:
    """The images [..., C, height, width, ·]. The cameras of all scenes make one batch."""
    views = splats["depths"].shape[:-1]
    if backgrounds is not None and backgrounds.ndim == 1:
        backgrounds = backgrounds.expand(*views, -1)
    extras = {"background": backgrounds, "absolute_probe": probe}
    if len(views) == 1:
        return _NATIVE._blend_gaussians(splats, colors, extras, size, with_depth)

    def joined(array: Tensor) -> Tensor:
        return array.flatten(0, len(views) - 1)

    if colors is not None and degree is None:
        per_view = colors if colors.ndim == len(views) + 2 else colors.unsqueeze(-3)
        colors = joined(per_view.expand(*views, -1, -1))
    images = _NATIVE._blend_gaussians(
        {name: joined(array) for name, array in splats.items()},
        colors,
        {name: joined(array) for name, array in extras.items() if array is not None},
        size,
        with_depth,
    )
    names = ("color", "opacity", "depth") if with_depth else ("color", "opacity")
    return {name: images[name].unflatten(0, views) for name in names}


class _AbsoluteGradient(torch.autograd.Function):
    """Leaves the gradient of an `absolute_probe` in `meta["means2d"].absgrad`."""

    @classmethod
    def probe(cls, means2d: Tensor, meta: dict[str, Any]) -> Tensor | None:
        ids = meta["batch_ids"], meta["camera_ids"], meta["gaussian_ids"]
        return cls.apply(means2d, (meta["means2d"], ids)) if means2d.requires_grad else None

    @staticmethod
    def forward(ctx: Any, means2d: Tensor, target: tuple[Tensor, tuple[Any, ...]]) -> Tensor:
        ctx.target = target
        return torch.empty_like(means2d)

    @staticmethod
    def backward(ctx: Any, absolute: Tensor) -> tuple[None, None]:
        means2d, ids = ctx.target
        if ids[0] is not None:
            absolute = absolute.reshape(math.prod(absolute.shape[:-3]), *absolute.shape[-3:])[ids]
        means2d.absgrad = absolute
        return None, None
