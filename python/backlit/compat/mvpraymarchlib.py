"""Stands in for MVP's compiled module, so that a project's own `mvpraymarch.py` runs unedited.

Each function fills tensors that the caller allocated, and returns an empty list. The two that march
build their own tree and take no notice of the caller's. Their arguments go by position.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backlit._core import ArgumentError
from backlit._operators import Names
from backlit.compat import _mvp
from backlit.compat._errors import renamed
from backlit.torch import _launch

__all__ = ["build_tree", "compute_aabb", "compute_morton", "raymarch_backward", "raymarch_forward"]

#: raypos, raydir, stepsize, tminmax, sortedobjid, nodechildren and nodeaabb begin the arguments of
#: both marches.
_LEADING = 7

#: algorithm, sortboxes, maxhitboxes, synchitboxes, chlast, fadescale, fadeexp, accum, termthresh,
#: griddim, blocksizex and blocksizey end them.
_OPTIONS = 12

#: primpos, primrot, primscale, template and warp, as the core names them.
_BOXES = ("positions", "rotations", "scales", "templates", "warps")

#: What a march gives, and all else that its adjoint reads.
_SAVED = ("rgba", "saturation", "stops", "built_bvh")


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
def raymarch_forward(*arguments: Any) -> list[Tensor]:
    """Fills `rayrgba`, and `raysat` with the colour that saturated each ray, or with -1.

    Between the leading arguments and the options come the boxes, rayrgba, raysat and rayterm.
    goliath passes `shadow` after those. With one channel it is filled with each voxel's mean
    visibility; with two, the numerator and denominator of that are added to it.
    """
    boxes, (rayrgba, raysat, _, *options) = _split(arguments[_LEADING:], len(_BOXES))
    shadow = options.pop(0) if len(options) > _OPTIONS else None
    march = _March("raymarch_forward", arguments[:_LEADING], boxes, options)
    outputs = march.run("march_volumes", ("rgba",) if raysat is None else _SAVED)
    march.expect("rayrgba", rayrgba, outputs["rgba"]).copy_(outputs["rgba"])
    if raysat is not None:
        color, weight = outputs["saturation"].split([3, 1], -1)
        march.expect("raysat", raysat, color).copy_(color.where(weight > 0, -1))
    if shadow is not None:
        chlast = march.options["channels_last"]
        sums = march.run("volume_visibility", ("sums",))["sums"]
        mean = _mvp.shadow_of(sums, chlast)
        if shadow.shape == mean.shape:
            shadow.copy_(mean)
        else:
            sums = sums if chlast else sums.movedim(-1, 2)
            march.expect("shadow", shadow, sums).add_(sums)
    return []


@torch.no_grad()
def raymarch_backward(*arguments: Any) -> list[Tensor]:
    """Adds to the five gradients. It marches again, since `raysat` does not say where rays stop.

    Between the leading arguments and the options come the boxes, each followed by its gradient,
    then rayrgba, grad_rayrgba, raysat and rayterm.
    """
    pairs, (_, grad_rayrgba, _, _, *options) = _split(arguments[_LEADING:], 2 * len(_BOXES))
    march = _March("raymarch_backward", arguments[:_LEADING], pairs[::2], options)
    outputs = march.run("march_volumes", _SAVED)
    totals = {
        f"grad_{name}": march.expect(f"grad_{_mvp.NAMES[name]}", total, march.inputs[name])
        for name, total in zip(_BOXES, pairs[1::2], strict=True)
        if total is not None and name in march.inputs
    }
    if totals:
        grad_rgba = march.expect("grad_rayrgba", grad_rayrgba, outputs["rgba"])
        arrays = {**march.inputs, **outputs, "grad_rgba": grad_rgba}
        gradients = _launch.run("march_volumes_backward", arrays, march.options, tuple(totals))
        for name, gradient in gradients.items():
            totals[name].add_(gradient)
    return []


def _split(arguments: Sequence[Any], count: int) -> tuple[Sequence[Any], Sequence[Any]]:
    return arguments[:count], arguments[count:]


class _March:
    """The arguments that the two marches share."""

    def __init__(
        self, function: str, leading: Sequence[Any], boxes: Sequence[Any], options: Sequence[Any]
    ) -> None:
        if len(options) != _OPTIONS:
            raise TypeError(f"{function}: expected {_OPTIONS} options, but got {len(options)}")
        algorithm, sortboxes, _, _, chlast, fadescale, fadeexp, *_ = options
        raypos, raydir, stepsize, tminmax, *_ = leading
        *poses, template, warp = boxes
        self.function = function
        self.inputs = _mvp.inputs_of((raypos, raydir, tminmax), poses, template, warp, algorithm)
        self.options = _mvp.options_of(stepsize, sortboxes, chlast, fadescale, fadeexp)

    def run(self, operator: str, outputs: Names) -> dict[str, Tensor]:
        try:
            return _launch.run(operator, self.inputs, self.options, outputs)
        except ArgumentError as error:
            raise renamed(error, _mvp.NAMES, self.function) from None

    def expect(self, name: str, tensor: Tensor, like: Tensor) -> Tensor:
        if (tensor.shape, tensor.device) != (like.shape, like.device):
            raise ArgumentError(
                f"{self.function}: `{name}` must be {list(like.shape)} on {like.device}, "
                f"but is {list(tensor.shape)} on {tensor.device}"
            )
        return tensor


@torch.no_grad()
def _fill(entry_point: str, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> list[Tensor]:
    _launch.fill(entry_point, inputs, {}, outputs)
    return []
