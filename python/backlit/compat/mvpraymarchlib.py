"""Stands in for MVP's compiled module, so that a project's own `mvpraymarch.py` runs unedited.

Each function fills tensors that the caller allocated, and returns an empty list. The two that march
build their own tree and take no notice of the caller's.
"""

from typing import Any

import torch
from torch import Tensor

from backlit._core import ArgumentError
from backlit._operators import Operator, Options
from backlit._operators.volumes import MARCH_VOLUMES, VOLUME_VISIBILITY
from backlit.compat import _mvp
from backlit.torch import _launch

__all__ = ["build_tree", "compute_aabb", "compute_morton", "raymarch_backward", "raymarch_forward"]

#: algorithm, sortboxes, maxhitboxes, synchitboxes, chlast, fadescale, fadeexp, accum, termthresh,
#: griddim, blocksizex and blocksizey end the arguments of both marches.
_OPTIONS = 12


def compute_morton(primpos: Tensor, code: Tensor, algorithm: int) -> list[Tensor]:
    return _fill("compute_morton", {"primpos": primpos}, {"code": code})


def build_tree(sortedcode: Tensor, nodechildren: Tensor, nodeparent: Tensor) -> list[Tensor]:
    outputs = {"nodechildren": nodechildren, "nodeparent": nodeparent}
    return _fill("build_tree", {"sortedcode": sortedcode}, outputs)


def compute_aabb(
    primpos: Tensor,
    primrot: Tensor,
    primscale: Tensor,
    sortedobjid: Tensor,
    nodechildren: Tensor,
    nodeparent: Tensor,
    nodeaabb: Tensor,
    algorithm: int,
) -> list[Tensor]:
    poses = {"primpos": primpos, "primrot": primrot, "primscale": primscale}
    tree = {"sortedobjid": sortedobjid, "nodechildren": nodechildren, "nodeparent": nodeparent}
    return _fill("compute_aabb", poses | tree, {"nodeaabb": nodeaabb})


@torch.no_grad()
def raymarch_forward(
    raypos: Tensor,
    raydir: Tensor,
    stepsize: float,
    tminmax: Tensor,
    sortedobjid: Tensor | None,
    nodechildren: Tensor | None,
    nodeaabb: Tensor | None,
    primpos: Tensor,
    primrot: Tensor,
    primscale: Tensor,
    template: Tensor,
    warp: Tensor | None,
    rayrgba: Tensor,
    raysat: Tensor | None,
    rayterm: Tensor | None,
    *options: Any,
) -> list[Tensor]:
    """Fills `rayrgba`, and `raysat` with the colour that saturated each ray, or with -1.

    goliath passes `shadow` ahead of the options. With one channel it is filled with each voxel's
    mean visibility; with two, the numerator and denominator of that are added to it.
    """
    shadow, options = (options[0], options[1:]) if len(options) > _OPTIONS else (None, options)
    rays, poses = (raypos, raydir, tminmax), (primpos, primrot, primscale)
    march = _March("raymarch_forward", rays, poses, template, warp, stepsize, options)
    outputs = march.run(MARCH_VOLUMES, differentiating=raysat is not None)
    march.expect("rayrgba", rayrgba, outputs["rgba"]).copy_(outputs["rgba"])
    if raysat is not None:
        color, weight = outputs["saturation"].split([3, 1], -1)
        march.expect("raysat", raysat, color).copy_(color.where(weight > 0, -1))
    if shadow is not None:
        chlast = march.options["channels_last"]
        sums = march.run(VOLUME_VISIBILITY, differentiating=False)["sums"]
        mean = _mvp.shadow_of(sums, chlast)
        if shadow.shape == mean.shape:
            shadow.copy_(mean)
        else:
            sums = sums if chlast else sums.movedim(-1, 2)
            march.expect("shadow", shadow, sums).add_(sums)
    return []


@torch.no_grad()
def raymarch_backward(
    raypos: Tensor,
    raydir: Tensor,
    stepsize: float,
    tminmax: Tensor,
    sortedobjid: Tensor | None,
    nodechildren: Tensor | None,
    nodeaabb: Tensor | None,
    primpos: Tensor,
    grad_primpos: Tensor | None,
    primrot: Tensor,
    grad_primrot: Tensor | None,
    primscale: Tensor,
    grad_primscale: Tensor | None,
    template: Tensor,
    grad_template: Tensor | None,
    warp: Tensor | None,
    grad_warp: Tensor | None,
    rayrgba: Tensor,
    grad_rayrgba: Tensor,
    raysat: Tensor | None,
    rayterm: Tensor | None,
    *options: Any,
) -> list[Tensor]:
    """Adds to the five gradients. It marches again, since `raysat` does not say where rays stop."""
    rays, poses = (raypos, raydir, tminmax), (primpos, primrot, primscale)
    march = _March("raymarch_backward", rays, poses, template, warp, stepsize, options)
    given = {
        "positions": ("grad_primpos", grad_primpos),
        "rotations": ("grad_primrot", grad_primrot),
        "scales": ("grad_primscale", grad_primscale),
        "templates": ("grad_template", grad_template),
        "warps": ("grad_warp", grad_warp),
    }
    outputs = march.run(MARCH_VOLUMES, differentiating=True)
    totals = {
        name: march.expect(argument, total, march.inputs[name])
        for name, (argument, total) in given.items()
        if total is not None and name in march.inputs
    }
    if totals:
        grad_rgba = march.expect("grad_rayrgba", grad_rayrgba, outputs["rgba"])
        arrays = {**march.inputs, **outputs, "grad_rgba": grad_rgba}
        gradients = _launch.backward(MARCH_VOLUMES, arrays, march.options, list(totals))
        for name, total in totals.items():
            total.add_(gradients[name])
    return []


class _March:
    """The arguments that the two marches share."""

    def __init__(
        self,
        function: str,
        rays: tuple[Tensor, Tensor, Tensor],
        poses: tuple[Tensor, Tensor, Tensor],
        template: Tensor,
        warp: Tensor | None,
        stepsize: float,
        options: tuple[Any, ...],
    ) -> None:
        if len(options) != _OPTIONS:
            raise TypeError(f"{function}: expected {_OPTIONS} options, but got {len(options)}")
        algorithm, sortboxes, _, _, chlast, fadescale, fadeexp, *_ = options
        self.function = function
        self.inputs = _mvp.inputs_of(rays, poses, template, warp, algorithm)
        self.options: Options = _mvp.options_of(stepsize, sortboxes, chlast, fadescale, fadeexp)

    def run(self, operator: Operator, differentiating: bool) -> dict[str, Tensor]:
        options = {**self.options, "differentiating": differentiating}
        try:
            return _launch.forward(operator, self.inputs, options)
        except ArgumentError as error:
            raise _mvp.renamed(error, self.function) from None

    def expect(self, name: str, tensor: Tensor, like: Tensor) -> Tensor:
        if (tensor.shape, tensor.device) != (like.shape, like.device):
            raise ArgumentError(
                f"{self.function}: `{name}` must be {list(like.shape)} on {like.device}, "
                f"but is {list(tensor.shape)} on {tensor.device}"
            )
        return tensor


@torch.no_grad()
def _fill(entry_point: str, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> list[Tensor]:
    _launch.fill(entry_point, inputs, outputs)
    return []
