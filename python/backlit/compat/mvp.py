"""Stands in for the raymarcher of Mixture of Volumetric Primitives, and for its ray generator."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from backlit._core import ArgumentError
from backlit._operators import Options
from backlit.compat import _mvp
from backlit.compat._errors import PeerFunctions
from backlit.torch._autograd import apply

__all__ = ["compute_raydirs", "mvpraymarch"]

_MARCHING = PeerFunctions(_mvp.NAMES, "mvpraymarch")


# Callers pass whichever of their settings are named in this function's `__code__.co_varnames`. So
# it must name every parameter, have no local variables, and stay undecorated.
def mvpraymarch(
    raypos: Tensor,
    raydir: Tensor,
    stepsize: float,
    tminmax: Tensor,
    primtransf: Tensor | Sequence[Tensor],
    template: Tensor,
    warp: Tensor | None,
    rayterm: Tensor | None = None,
    algo: int = 0,
    usebvh: bool | str = "fixedorder",
    sortprims: bool = False,
    randomorder: bool = False,
    maxhitboxes: int = 512,
    synchitboxes: bool = True,
    chlast: bool = True,
    fadescale: float = 8.0,
    fadeexp: float = 8.0,
    accum: int = 0,
    termthresh: float = 0.0,
    griddim: int = 3,
    blocksize: int | Sequence[int] = (8, 16),
    bwdblocksize: int | Sequence[int] = (8, 16),
    with_shadow: bool = False,
) -> Any:
    """Premultiplied colour and opacity [N, H, W, 4]; with `with_shadow`, also each voxel's light.

    `algo=1` applies the warp, and `sortprims` takes overlapping boxes by index. `chlast`,
    `fadescale` and `fadeexp` mean what they do in MVP. The other options change nothing. That
    includes `accum` and `termthresh`, which MVP ignores, and which its trained models expect to be
    ignored; `backlit.torch.march_volumes` has the modes that they name.
    """
    return _march(
        _mvp.inputs_of((raypos, raydir, tminmax), _poses(primtransf), template, warp, algo),
        _mvp.options_of(stepsize, sortprims, chlast, fadescale, fadeexp),
        unused_warp=None if algo == 1 else warp,
        with_shadow=with_shadow,
    )


def compute_raydirs(
    viewpos: Tensor,
    viewrot: Tensor,
    focal: Tensor,
    princpt: Tensor,
    pixelcoords: Tensor | Sequence[int],
    volradius: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Origins, unit directions, and ranges within the cube [-1, 1]³. They carry no gradient.

    `pixelcoords` is [N, H, W, 2], or (W, H) for the integer grid.
    """
    inputs = {"viewpos": viewpos, "viewrot": viewrot, "focal": focal, "princpt": princpt}
    options = {"volradius": float(volradius)}
    if isinstance(pixelcoords, Tensor):
        inputs["pixelcoords"] = pixelcoords
    elif len(pixelcoords) == 2 and min(pixelcoords) >= 0:
        options["width"], options["height"] = int(pixelcoords[0]), int(pixelcoords[1])
    else:
        raise ArgumentError(
            f"compute_raydirs: `pixelcoords` must be a tensor or (W, H), but is {pixelcoords!r}"
        )
    rays = apply("compute_raydirs", inputs, options)
    return rays["raypos"], rays["raydir"], rays["tminmax"]


def _poses(primtransf: Tensor | Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    if not isinstance(primtransf, Tensor):
        if len(primtransf) == 3:
            return primtransf[0], primtransf[1], primtransf[2]
        given = f"{len(primtransf)} tensors"
    elif primtransf.shape[2:] == (5, 3):
        return primtransf[:, :, 0], primtransf[:, :, 1:4], primtransf[:, :, 4]
    else:
        given = str(list(primtransf.shape))
    raise ArgumentError(
        "mvpraymarch: `primtransf` must be (primpos, primrot, primscale) or [N, K, 5, 3], "
        f"but is {given}"
    )


def _march(
    inputs: dict[str, Tensor], options: Options, unused_warp: Tensor | None, with_shadow: bool
) -> Tensor | tuple[Tensor, Tensor]:
    rgba = _MARCHING.apply("march_volumes", inputs, options, ("built_bvh",))["rgba"]
    if unused_warp is not None and unused_warp.requires_grad:
        rgba = rgba + unused_warp[:0].sum()  # Gives it the zero gradient that callers expect.
    if not with_shadow:
        return rgba
    sums = apply("volume_visibility", inputs, options)["sums"]
    return rgba, _mvp.shadow_of(sums, options["channels_last"])
