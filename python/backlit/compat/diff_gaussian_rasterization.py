"""Stands in for Inria's `diff_gaussian_rasterization`, and for the forks that share its name."""

import os
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.optim.optimizer import ParamsT

from backlit._core import ArgumentError
from backlit._operators import choice
from backlit.compat._covariances import covariances, unpack_symmetric
from backlit.compat._errors import PeerFunctions
from backlit.compat._harmonics import sum_harmonics
from backlit.compat.gsplat.optimizers import SelectiveAdam

__all__ = ["GaussianRasterizationSettings", "GaussianRasterizer", "SparseGaussianAdam"]

#: What each variant returns after the colour and the radii.
_VARIANTS = {
    "original": (),
    "dr_aa": ("inverse depth",),
    "3dgs_accel": ("inverse depth",),
    "mip-splatting": (),
    "ashawkey": ("depth", "opacity"),
    "ingra14m": ("depth",),
}

_NAME = "GaussianRasterizer"
_FUNCTIONS = PeerFunctions({"background": "bg", "blur": "kernel_size"}, _NAME)

_BLUR = 0.3
_MAX_ALPHA = 0.99
_MAX_DEGREE = 3
_MIN_COMPENSATION = 0.005
_TILE = 16

# Inria's keeps z > 0.2, and ours z ≥ `near`. This rounds to the next float32.
_NEAR = 0.20000002


class GaussianRasterizationSettings(NamedTuple):
    """A camera, whose matrices act on row vectors. Only some variants pass the last three."""

    image_height: int
    image_width: int
    tanfovx: float
    tanfovy: float
    bg: Tensor
    scale_modifier: float
    viewmatrix: Tensor
    projmatrix: Tensor
    sh_degree: int
    campos: Tensor
    prefiltered: bool
    debug: bool
    antialiasing: bool | None = None
    kernel_size: float | None = None
    subpixel_offset: Tensor | None = None


class GaussianRasterizer(torch.nn.Module):
    """Draws Gaussians from one camera.

    Args:
        variant: Whose tuple to return. By default the arguments tell; where they cannot, it is
            the environment's BACKLIT_RASTERIZER, or else "original".
        near: Gaussians at a lesser depth are culled.
    """

    def __init__(
        self,
        raster_settings: GaussianRasterizationSettings,
        *,
        variant: str | None = None,
        near: float = _NEAR,
    ) -> None:
        super().__init__()
        self.raster_settings, self.variant, self.near = raster_settings, variant, near

    @torch.no_grad()
    def markVisible(self, positions: Tensor) -> Tensor:
        """Which of `positions` [N, 3] pass the near test."""
        return _transformed(positions, self.raster_settings.viewmatrix)[:, 2] >= self.near

    def forward(
        self,
        means3D: Tensor,
        means2D: Tensor | None,
        opacities: Tensor,
        shs: Tensor | None = None,
        colors_precomp: Tensor | None = None,
        scales: Tensor | None = None,
        rotations: Tensor | None = None,
        cov3D_precomp: Tensor | None = None,
        *,
        dc: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """Colour [3, H, W], radii [N], and the variant's further images [1, H, W].

        `means2D` [N, 3] is not read. Its gradient is that of moving each splat by one unit of NDC.
        """
        settings = self.raster_settings
        extras = _VARIANTS[self._choose_variant(has_dc=dc is not None)]
        if settings.subpixel_offset is not None and settings.subpixel_offset.any():
            raise ArgumentError(
                f"{_NAME}: `subpixel_offset` must be zero: pixels are sampled at their centres"
            )
        means = _checked("means3D", means3D, len(means3D), 3)
        means = means.to(torch.promote_types(means.dtype, torch.float32))
        colors = _colors(settings, means, dc, shs, colors_precomp)

        height, width = int(settings.image_height), int(settings.image_width)
        focal = width / (2 * float(settings.tanfovx)), height / (2 * float(settings.tanfovy))
        intrinsics = _vector(means, *focal, width / 2, height / 2)
        inputs = {
            "means": means,
            "covariances": _covariances(settings, means, scales, rotations, cov3D_precomp),
            "opacities": _checked("opacities", opacities.reshape(-1, 1), len(means), 1)[:, 0],
            "world_to_camera": _constant("viewmatrix", settings.viewmatrix, means, 4, 4).T[None],
            "intrinsics": intrinsics[None],
        }
        size = {"height": height, "width": width}
        options = {
            **size,
            **_pixel_filter(settings),
            "near": float(self.near),
            "depth": "inverse" if "inverse depth" in extras else "linear",
            "extent": "circle",
        }
        splats = _FUNCTIONS._project_gaussians(inputs, colors, None, options)

        # The splats have the shapes of a centred camera, but lie where `projmatrix` says.
        radii = splats["radii"][0, :, :1]
        ndc = _to_ndc(means, _constant("projmatrix", settings.projmatrix, means, 4, 4), radii > 0)
        if means2D is not None:
            ndc = _Probed.apply(ndc, _checked("means2D", means2D, len(means), means2D.shape[-1]))
        centres = (ndc + 1) * intrinsics[2:]

        images = _FUNCTIONS._blend_gaussians(
            splats | {"means2d": centres[None]},
            colors,
            {"background": _constant("bg", settings.bg.flatten(), means, colors.shape[1])[None]},
            {**size, "max_alpha": _MAX_ALPHA},
            with_depth=bool(extras),
        )
        return (
            images["color"][0].permute(2, 0, 1).contiguous(),
            radii[:, 0] * _meet_a_tile(centres.detach(), radii, width, height),
            *(images[name.removeprefix("inverse ")] for name in extras),
        )

    def _choose_variant(self, has_dc: bool) -> str:
        if self.variant is not None:
            source, variant = "variant", self.variant
        elif self.raster_settings.kernel_size is not None:
            return "mip-splatting"
        elif self.raster_settings.antialiasing is not None or has_dc:
            return "dr_aa"
        else:
            source, variant = "BACKLIT_RASTERIZER", os.getenv("BACKLIT_RASTERIZER") or "original"
        choice(_NAME, source, variant, tuple(_VARIANTS))
        return variant


class SparseGaussianAdam(SelectiveAdam):
    def __init__(self, params: ParamsT, lr: float, eps: float) -> None:
        torch.optim.Adam.__init__(self, params, lr=lr, eps=eps)

    def step(self, visibility: Tensor, N: int) -> None:  # type: ignore[override]
        """Moves those of the N Gaussians for which `visibility` [N] is True."""
        super().step(visibility.view(N))


def _colors(
    settings: GaussianRasterizationSettings,
    means: Tensor,
    dc: Tensor | None,
    shs: Tensor | None,
    given: Tensor | None,
) -> Tensor:
    parts = {name: part for name, part in (("dc", dc), ("shs", shs)) if part is not None}
    if given is not None and shs is None:
        return _checked("colors_precomp", given, len(means), given.shape[-1]).to(means.dtype)
    if given is not None or not parts:
        raise ArgumentError(f"{_NAME}: give either `shs` or `colors_precomp`")

    rows = [_checked(k, part, len(means), *part.shape[1:2], 3) for k, part in parts.items()]
    coefficients = (torch.cat(rows, 1) if len(rows) > 1 else rows[0]).to(means.dtype)
    directions = means - _constant("campos", settings.campos.flatten(), means, 3)
    degree = min(int(settings.sh_degree), _MAX_DEGREE)
    return (sum_harmonics(_NAME, directions[None], coefficients, degree)[0] + 0.5).clamp(min=0)


def _covariances(
    settings: GaussianRasterizationSettings,
    means: Tensor,
    scales: Tensor | None,
    quats: Tensor | None,
    packed: Tensor | None,
) -> Tensor:
    """Always built here, since the operator would normalise the quaternions."""
    if packed is not None and scales is None and quats is None:
        return unpack_symmetric(_checked("cov3D_precomp", packed, len(means), 6).to(means.dtype))
    if packed is not None or scales is None or quats is None:
        raise ArgumentError(f"{_NAME}: give either `scales` and `rotations`, or `cov3D_precomp`")
    return covariances(
        _checked("rotations", quats, len(means), 4).to(means.dtype),
        _checked("scales", scales, len(means), 3).to(means.dtype) * float(settings.scale_modifier),
    )


def _pixel_filter(settings: GaussianRasterizationSettings) -> dict[str, float]:
    if settings.kernel_size is not None:
        return {"blur": float(settings.kernel_size), "antialiased": True}
    antialiased = bool(settings.antialiasing)
    return {"blur": _BLUR, "antialiased": antialiased, "min_compensation": _MIN_COMPENSATION}


def _to_ndc(means: Tensor, projmatrix: Tensor, visible: Tensor) -> Tensor:
    """A culled mean may have w = 0, whose division would put NaN in its gradient."""
    clip = torch.where(visible, _transformed(means, projmatrix), 1)
    return clip[:, :2] / clip[:, 3:]


def _transformed(points: Tensor, matrix: Tensor) -> Tensor:
    """(point, 1) times the matrix, but not by a matrix product, which autocast would round."""
    return (points[:, :, None] * matrix[:3]).sum(1) + matrix[3]


def _meet_a_tile(centres: Tensor, radii: Tensor, width: int, height: int) -> Tensor:
    ends = _vector(centres, width + -width % _TILE, height + -height % _TILE)
    return ((centres + radii > 0) & (centres - radii < ends)).all(-1)


def _vector(like: Tensor, *numbers: float) -> Tensor:
    """Filled on the device: a copy from the host would wait for it."""
    return torch.cat([like.new_full((1,), number) for number in numbers])


def _constant(name: str, tensor: Tensor, like: Tensor, *shape: int) -> Tensor:
    """One of the settings. Programs also hand them in with leading axes of length 1."""
    if tensor.shape[-len(shape) :].numel() == tensor.numel():
        tensor = tensor.reshape(tensor.shape[-len(shape) :])
    return _checked(name, tensor, *shape).detach().to(like)


def _checked(name: str, tensor: Tensor, *shape: int) -> Tensor:
    if tensor.shape != shape:
        raise ArgumentError(f"{_NAME}: `{name}` must be {list(shape)}, but is {list(tensor.shape)}")
    return tensor


class _Probed(torch.autograd.Function):
    """The identity on [N, 2], whose gradient also goes to the first two columns of a probe."""

    generate_vmap_rule = True

    @staticmethod
    def forward(ndc: Tensor, probe: Tensor) -> Tensor:
        return ndc.view_as(ndc)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.unused_columns = inputs[1].shape[1] - 2

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        return gradient, pad(gradient, (0, ctx.unused_columns))
