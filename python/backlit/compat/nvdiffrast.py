"""A drop-in for `nvdiffrast.torch` 0.4.0, on CUDA and on the CPU.

The signatures, the exception classes and the damping of the gradients are nvdiffrast's.
docs/from-nvdiffrast.md lists the differences.
"""

import warnings
from collections.abc import Sequence
from types import NoneType, TracebackType
from typing import Any

import torch
from torch import Tensor

from backlit._core import ArgumentError
from backlit._operators import OPERATORS, Options
from backlit._operators.mesh import image_size
from backlit._operators.texture import Mips
from backlit.compat._errors import PeerFunctions, renamed
from backlit.torch._front_end import FUNCTIONS

__all__ = [
    "DepthPeeler",
    "RasterizeCudaContext",
    "RasterizeGLContext",
    "antialias",
    "antialias_construct_topology_hash",
    "get_log_level",
    "interpolate",
    "rasterize",
    "set_log_level",
    "texture",
    "texture_construct_mip",
]

#: What nvdiffrast calls the arguments that error messages name.
_THEIR_NAMES = {
    "attributes": "attr",
    "attributes.0": "attr",
    "level_bias": "mip_level_bias",
    "mips": "mip",
    "positions": "pos",
    "raster": "rast",
    "raster.derivatives": "rast_db",
    "texels": "tex",
    "triangles": "tri",
    "uv_derivatives": "uv_da",
    "opposite_vertices": "topology_hash",
}
_NATIVE = PeerFunctions(_THEIR_NAMES)
_apply = _NATIVE.apply

_MODES = OPERATORS["texture"].modes

_log_level = 1


def get_log_level() -> int:
    """The level last set. backlit reports problems by exceptions, and logs nothing."""
    return _log_level


def set_log_level(level: int) -> None:
    global _log_level
    _log_level = int(level)


class RasterizeCudaContext:
    """Holds no memory. With no `device`, it follows the inputs of each call."""

    def __init__(self, device: torch.device | str | int | None = None) -> None:
        if isinstance(device, int):
            device = torch.device("cuda", device)
        self._device = None if device is None else torch.device(device)
        self.active_depth_peeler: DepthPeeler | None = None


class RasterizeGLContext(RasterizeCudaContext):
    """The same as `RasterizeCudaContext`."""

    def __init__(
        self,
        output_db: bool = True,
        mode: str = "automatic",
        device: torch.device | str | int | None = None,
    ) -> None:
        warnings.warn(
            "RasterizeGLContext is deprecated; RasterizeCudaContext gives the same results",
            DeprecationWarning,
            stacklevel=2,
        )
        super().__init__(device)

    def set_context(self) -> None:
        pass

    def release_context(self) -> None:
        pass


def rasterize(
    glctx: RasterizeCudaContext,
    pos: Tensor,
    tri: Tensor,
    resolution: Sequence[int],
    ranges: Tensor | None = None,
    grad_db: bool = True,
) -> tuple[Tensor, Tensor]:
    """Returns (u, v, z / w, triangle + 1) and (du/dX, du/dY, dv/dX, dv/dY), both [N, H, W, 4]."""
    inputs, options = _drawing(glctx, pos, tri, resolution, ranges, grad_db)
    if glctx.active_depth_peeler is not None:
        raise RuntimeError(
            "rasterize: `glctx` is reserved by a DepthPeeler; use its rasterize_next_layer()"
        )
    outputs = _apply("rasterize", inputs, options, ("packed", "derivatives"))
    return outputs["packed"], outputs["derivatives"]


class DepthPeeler:
    """Within its `with` block, `rasterize_next_layer` gives the surfaces from front to back."""

    def __init__(
        self,
        glctx: RasterizeCudaContext,
        pos: Tensor,
        tri: Tensor,
        resolution: Sequence[int],
        ranges: Tensor | None = None,
        grad_db: bool = True,
    ) -> None:
        self._inputs, self._options = _drawing(glctx, pos, tri, resolution, ranges, grad_db)
        self._context = glctx
        self._used = False

    def __enter__(self) -> "DepthPeeler":
        if self._used:
            raise RuntimeError("a DepthPeeler can be entered only once; make a new one")
        if self._context.active_depth_peeler is not None:
            raise RuntimeError("DepthPeeler: `glctx` is reserved by another DepthPeeler")
        self._used = True
        self._context.active_depth_peeler = self
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._context.active_depth_peeler = None
        self._inputs = {}

    def rasterize_next_layer(self) -> tuple[Tensor, Tensor]:
        """Like `rasterize`, but for what lies strictly behind the layer before."""
        if self._context.active_depth_peeler is not self:
            raise AssertionError("rasterize_next_layer() must be called inside the `with` block")
        outputs = _apply(
            "rasterize", self._inputs, self._options, ("packed", "derivatives", "layer")
        )
        self._inputs["behind"] = outputs["layer"]
        return outputs["packed"], outputs["derivatives"]


def interpolate(
    attr: Tensor,
    rast: Tensor,
    tri: Tensor,
    rast_db: Tensor | None = None,
    diff_attrs: str | Sequence[int] | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns the attributes [N, H, W, A], and (d/dX, d/dY) of the channels in `diff_attrs`."""
    _expect("interpolate", Tensor, attr=attr, rast=rast, tri=tri)
    inputs: dict[str, Tensor | None] = {"attributes.0": attr, "raster": rast, "triangles": tri}
    channels = _listed_channels(diff_attrs)
    if channels is not None and not channels:
        values = _apply("interpolate", inputs, {}, ("values.0",))["values.0"]
        return values, values.new_empty((*values.shape[:3], 0))

    _expect("interpolate", Tensor, rast_db=rast_db)
    if channels is not None and attr.ndim > 0:
        count = attr.shape[-1]
        zeros = attr.new_zeros(attr.shape[:-1])
        chosen = [attr[..., c] if -count <= c < count else zeros for c in channels]
        inputs["attributes.1"] = torch.stack(chosen, -1)
    slopes = "slopes.1" if "attributes.1" in inputs else "slopes.0"
    inputs["raster.derivatives"] = rast_db
    outputs = _apply("interpolate", inputs, {}, ("values.0", slopes))
    return outputs["values.0"], outputs[slopes]


def texture(
    tex: Tensor,
    uv: Tensor,
    uv_da: Tensor | None = None,
    mip_level_bias: Tensor | None = None,
    mip: Mips | Sequence[Tensor] | None = None,
    filter_mode: str = "auto",
    boundary_mode: str = "wrap",
    max_mip_level: int | None = None,
) -> Tensor:
    """Samples `tex` at `uv` into an image [N, H, W, C]."""
    _expect("texture", Tensor, tex=tex, uv=uv)
    max_mip_level = _checked_max_level("texture", max_mip_level)
    if filter_mode == "auto":
        plain = uv_da is None and mip_level_bias is None
        filter_mode = "linear" if plain else "linear-mipmap-linear"
    _check_mode("filter_mode", filter_mode, _MODES["filter"])
    _check_mode("boundary_mode", boundary_mode, _MODES["boundary"])

    if "mipmap" in filter_mode:
        if uv_da is None and mip_level_bias is None:
            raise AssertionError(f"texture: {filter_mode!r} needs `uv_da` or `mip_level_bias`")
        _expect("texture", (Tensor, NoneType), uv_da=uv_da, mip_level_bias=mip_level_bias)
        if mip is None:
            _check_halving("texture", tex, max_mip_level, boundary_mode == "cube")
        elif not isinstance(mip, Mips):
            _expect("texture", (list, tuple), mip=mip)
            _expect("texture", Tensor, **{f"mip[{i}]": level for i, level in enumerate(mip)})

    # What a filter does not vary with gets no gradient, rather than zeros.
    if filter_mode == "nearest" and tex.requires_grad:
        uv = uv.detach()
    elif filter_mode == "linear-mipmap-nearest":
        uv_da = None if uv_da is None else uv_da.detach()
        mip_level_bias = None if mip_level_bias is None else mip_level_bias.detach()

    modes: dict[str, Any] = {"filter": filter_mode, "boundary": boundary_mode}
    try:
        return FUNCTIONS.texture(
            tex, uv, uv_da, level_bias=mip_level_bias, mips=mip, max_level=max_mip_level, **modes
        )
    except ArgumentError as error:
        raise renamed(error, _THEIR_NAMES) from None


def texture_construct_mip(
    tex: Tensor, max_mip_level: int | None = None, cube_mode: bool = False
) -> Mips:
    """Mip levels for `texture` to reuse."""
    _expect("texture_construct_mip", Tensor, tex=tex)
    max_mip_level = _checked_max_level("texture_construct_mip", max_mip_level)
    _check_halving("texture_construct_mip", tex, max_mip_level, bool(cube_mode))
    return _NATIVE.build_mips(tex, max_level=max_mip_level)


class _TopologyHash:
    def __init__(self, tri: Tensor) -> None:
        self.triangles = tri
        built = _apply("build_wings", {"triangles": tri}, {})
        self.opposite_vertices = built["opposite_vertices"]

    def is_of(self, tri: Tensor) -> bool:
        """Comparing the values waits for the device, so it is done only for another tensor."""
        if tri is self.triangles or torch.compiler.is_compiling():
            return True
        if tri.shape != self.triangles.shape or tri.device != self.triangles.device:
            return False
        if tri.is_cuda and torch.cuda.is_current_stream_capturing():
            return True
        return tri.is_set_to(self.triangles) or bool((tri == self.triangles).all())


def antialias_construct_topology_hash(tri: Tensor) -> _TopologyHash:
    """The adjacency of `tri`, for `antialias` to reuse."""
    _expect("antialias_construct_topology_hash", Tensor, tri=tri)
    return _TopologyHash(tri)


def antialias(
    color: Tensor,
    rast: Tensor,
    pos: Tensor,
    tri: Tensor,
    topology_hash: _TopologyHash | None = None,
    pos_gradient_boost: float = 1.0,
) -> Tensor:
    """Blends `color` [N, H, W, C] across silhouettes, which gives `pos` a gradient there."""
    _expect("antialias", Tensor, color=color, rast=rast, pos=pos, tri=tri)
    _expect("antialias", (_TopologyHash, NoneType), topology_hash=topology_hash)
    if topology_hash is not None and not topology_hash.is_of(tri):
        raise ArgumentError("antialias: `topology_hash` must be of `tri`, but is of another mesh")
    opposite_vertices = None if topology_hash is None else topology_hash.opposite_vertices
    inputs = {
        "raster": rast,
        "positions": pos,
        "triangles": tri,
        "opposite_vertices": opposite_vertices,
        "color": color,
    }
    options = {"pos_gradient_boost": float(pos_gradient_boost)}
    return _apply("antialias_silhouettes", inputs, options)["blended"]


def _expect(operation: str, kinds: type | tuple[type, ...], **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, kinds):
            expected = (kinds[0] if isinstance(kinds, tuple) else kinds).__name__.lstrip("_")
            raise AssertionError(
                f"{operation}: `{name}` must be a {expected}, but is a {type(value).__name__}"
            )


def _drawing(
    glctx: RasterizeCudaContext,
    pos: Tensor,
    tri: Tensor,
    resolution: Sequence[int],
    ranges: Tensor | None,
    grad_db: bool,
) -> tuple[dict[str, Tensor], Options]:
    _expect("rasterize", RasterizeCudaContext, glctx=glctx)
    _expect("rasterize", Tensor, pos=pos, tri=tri)
    if ranges is not None:
        _expect("rasterize", Tensor, ranges=ranges)
    device = glctx._device
    if device is not None and device != pos.device and not _includes(device, pos.device):
        raise ArgumentError(
            f"rasterize: `pos` must be on {device} like `glctx`, but is on {pos.device}"
        )

    inputs = {"positions": pos, "triangles": tri}
    if pos.ndim == 2:
        if ranges is None:
            raise ArgumentError(
                f"rasterize: `pos` must have shape [N, V, 4], or come with `ranges`, "
                f"but has shape {list(pos.shape)}"
            )
        inputs["ranges"] = ranges.to(pos.device)
    return inputs, image_size(resolution) | {
        "damped_gradients": True,
        "differentiate_derivatives": bool(grad_db),
    }


def _includes(wide: torch.device, device: torch.device) -> bool:
    """As "cuda" includes "cuda:1"."""
    return wide.type == device.type and (wide.index is None or device.index in (None, wide.index))


def _listed_channels(diff_attrs: Any) -> list[int] | None:
    """None stands for all of them."""
    if diff_attrs is None:
        return []
    if isinstance(diff_attrs, str) and diff_attrs == "all":
        return None
    listed = diff_attrs.tolist() if hasattr(diff_attrs, "tolist") else diff_attrs
    if not isinstance(listed, (list, tuple, range)) or any(hasattr(c, "__len__") for c in listed):
        raise AssertionError(
            f"interpolate: `diff_attrs` must be 'all' or a list of channels, but is {diff_attrs!r}"
        )
    return [int(channel) for channel in listed]


def _check_mode(name: str, mode: str, modes: tuple[str, ...]) -> None:
    if mode not in modes:
        raise KeyError(f"texture: `{name}` must be one of {modes}, but is {mode!r}")


def _checked_max_level(operation: str, level: int | None) -> int | None:
    if level is not None and level < 0:
        raise AssertionError(f"{operation}: `max_mip_level` must not be negative, but is {level}")
    return None if level is None else int(level)


def _check_halving(operation: str, tex: Tensor, max_level: int | None, cube: bool) -> None:
    """nvdiffrast builds mip levels only from even sides."""
    if tex.ndim != (5 if cube else 4):
        expected = "[M, 6, Wt, Wt, C]" if cube else "[M, Ht, Wt, C]"
        raise ArgumentError(
            f"{operation}: `tex` must have shape {expected}, but has shape {list(tex.shape)}"
        )
    level, height, width = 0, tex.shape[-3], tex.shape[-2]
    if 2**62 % max(height * width, 1) == 0:
        return  # Powers of two.
    while (height > 1 or width > 1) and level != max_level:
        if (height > 1 and height % 2 == 1) or (width > 1 and width % 2 == 1):
            raise ArgumentError(
                f"{operation}: mip level {level} of `tex` must have even sides, but is "
                f"{height} x {width}; pass max_mip_level={level}, or use backlit.torch.texture"
            )
        level, height, width = level + 1, (height + 1) // 2, (width + 1) // 2
