"""Boxes of voxels in a safetensors file, with its format version and settings in the header."""

from pathlib import Path
from typing import Any

import torch

from backlit.io.errors import blaming
from backlit.io.origin import format_origin, parse_origin
from backlit.io.tensor_files import read_tensors, write_tensors
from backlit.scene import Volumes

_KIND, _VERSION = "volumes", 1
_TENSORS = ("positions", "rotations", "scales", "templates")
_SETTINGS = {
    "step": float,
    "fade_scale": float,
    "fade_exponent": float,
    "accumulation": str,
    "additivity": float,
}


def read_volumes(path: Path) -> Volumes:
    header, tensors = read_tensors(path, _KIND, _VERSION)
    with blaming(path):
        if missing := sorted({*_TENSORS} - {*tensors}):
            raise ValueError(f"lacks the tensor `{missing[0]}`")
        if unknown := sorted({*tensors} - {*_TENSORS, "warps"}):
            raise ValueError(f"has an unknown tensor `{unknown[0]}`")
        fields: dict[str, Any] = {name: parse(header[name]) for name, parse in _SETTINGS.items()}
        fields |= tensors
        volumes = Volumes(**fields, origin=parse_origin(header.get("origin", "0 0 0")))
        # Marching no rays puts the dtypes and settings through the operator's own checks.
        no_rays = torch.empty(0, 3)
        volumes.march(no_rays, no_rays)
        for name, tensor in tensors.items():
            if not tensor.isfinite().all():
                raise ValueError(f"has `{name}` that are not finite")
    return volumes


def write_volumes(path: Path, volumes: Volumes) -> None:
    """Templates of 16 bits stay so. All else is stored as float32."""
    tensors = {}
    for name in (*_TENSORS, "warps"):
        if (tensor := getattr(volumes, name)) is not None:
            stays = name == "templates" and tensor.element_size() == 2
            tensors[name] = tensor if stays else tensor.float()
    settings = {name: str(parse(getattr(volumes, name))) for name, parse in _SETTINGS.items()}
    if any(volumes.origin):
        settings["origin"] = format_origin(volumes.origin)
    write_tensors(path, _KIND, _VERSION, settings, tensors)
