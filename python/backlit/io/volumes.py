"""Boxes of voxels in a safetensors file, with its format version and settings in the header."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from backlit.io.errors import FileError, blaming
from backlit.scene import Volumes

_FORMAT, _VERSION = "backlit.volumes", "1"
_TENSORS = ("positions", "rotations", "scales", "templates")
_SETTINGS = {
    "step": float,
    "fade_scale": float,
    "fade_exponent": float,
    "accumulation": str,
    "additivity": float,
}


def read_volumes(path: Path) -> Volumes:
    try:
        with blaming(path), safe_open(path, "pt") as file:
            header, names = file.metadata() or {}, file.keys()
            if header.get("format") != _FORMAT:
                raise ValueError("does not hold backlit's volumes")
            if header["version"] != _VERSION:
                raise ValueError(
                    f"has format version {header['version']}; this backlit reads {_VERSION}"
                )
            if missing := sorted({*_TENSORS} - {*names}):
                raise ValueError(f"lacks the tensor `{missing[0]}`")
            if unknown := sorted({*names} - {*_TENSORS, "warps"}):
                raise ValueError(f"has an unknown tensor `{unknown[0]}`")
            fields: dict[str, Any] = {name: file.get_tensor(name).clone() for name in names}
            fields |= {name: parse(header[name]) for name, parse in _SETTINGS.items()}
            volumes = Volumes(**fields)
            # Marching no rays puts the dtypes and settings through the operator's own checks.
            no_rays = torch.empty(0, 3)
            volumes.march(no_rays, no_rays)
            return volumes
    except SafetensorError as error:
        raise FileError(path, f"is truncated or corrupt: {error}") from error


def write_volumes(path: Path, volumes: Volumes) -> None:
    """Templates of 16 bits stay so. All else is stored as float32."""
    tensors = {}
    for name in (*_TENSORS, "warps"):
        if (tensor := getattr(volumes, name)) is not None:
            stays = name == "templates" and tensor.element_size() == 2
            dtype = tensor.dtype if stays else torch.float32
            tensors[name] = tensor.detach().to("cpu", dtype, copy=True).contiguous()
    settings = {name: str(parse(getattr(volumes, name))) for name, parse in _SETTINGS.items()}
    save_file(tensors, path, {"format": _FORMAT, "version": _VERSION, **settings})
