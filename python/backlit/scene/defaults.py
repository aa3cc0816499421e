"""Defaults for a scene that comes alone: where to stand, and where to compute."""

import math
import re

import torch

from backlit import _core
from backlit._core import ArgumentError


def framing_distance(radius: float, width: float, height: float, fov: float = 40) -> float:
    """How far from its centre a sphere just fits a picture with this vertical field of view."""
    tangent = math.tan(math.radians(fov) / 2) * min(1, width / height)
    return radius / math.sin(math.atan(tangent))


def default_device(device: torch.device | str | None = None) -> torch.device:
    """The device asked for if it can be used; by default CUDA if it can, and else the CPU."""
    name = str(device or ("cpu" if why_no_cuda() else "cuda"))
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise ArgumentError(f"`device` must be cpu, cuda or cuda:N, but is {name!r}")
    chosen = torch.device(name)
    if name != "cpu" and (obstacle := why_no_cuda(chosen.index or 0)):
        raise ArgumentError(f"`device` is {name}, but {obstacle}")
    return chosen


def why_no_cuda(device_index: int = 0) -> str:
    """What keeps backlit or PyTorch from using that GPU, and what to do; empty if nothing does."""
    advice = f"PyTorch {torch.__version__} cannot use CUDA; install a build that suits the driver"
    return _core.why_no_cuda(device_index) or ("" if torch.cuda.is_available() else advice)
