"""The box that a user puts round a subject, as checkpoints keep it: 15 numbers.

They are its axes, its centre in the source's own coordinates, and its half extents.
"""

import math
from collections.abc import Sequence
from os import PathLike

import torch

from backlit._core import ArgumentError
from backlit.io.errors import FileError
from backlit.io.formats import scene_file
from backlit.io.framing import read_crop
from backlit.io.origin import ZERO, Origin
from backlit.scene.box import Box

#: Its least and its greatest corner, or a scene of the same capture that was cropped in the viewer.
BoxOption = Sequence[float] | str | PathLike[str]


def box_numbers(option: BoxOption) -> list[float]:
    box = _cropped(option) if isinstance(option, str | PathLike) else _between(option)
    return [number for part in box for number in part.flatten().tolist()]


def box_about(numbers: Sequence[float], origin: Origin) -> Box:
    axes, center, half_extents = torch.tensor(numbers, dtype=torch.float64).split([9, 3, 3])
    axes = axes.view(3, 3)
    # A mirrored grid would turn the surface inside out.
    return Box(axes * axes.det().sign(), center - center.new_tensor(origin), half_extents)


def _between(corners: Sequence[float]) -> Box:
    sides = [upper - lower for lower, upper in zip(corners, corners[3:], strict=False)]
    if len(corners) != 6 or not all(0 < side < math.inf for side in sides):
        raise ArgumentError(
            f"fit: `box` must be a least x, y and z and then greater ones, but is {list(corners)}"
        )
    lower, upper = torch.tensor(corners, dtype=torch.float64).view(2, 3)
    return Box(torch.eye(3).double(), (lower + upper) / 2, (upper - lower) / 2)


def _cropped(scene: str | PathLike[str]) -> Box:
    path = scene_file(scene)
    if (box := read_crop(path, ZERO)) is None or not (box.half_extents > 0).all():
        raise FileError(path, "has no crop box for `--box`; `backlit view` sets one")
    return box
