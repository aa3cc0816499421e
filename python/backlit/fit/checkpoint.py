"""A fit's state in one safetensors file, with its format version and options in the header."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from backlit.io.errors import FileError, blaming
from backlit.io.files import replacing

_FORMAT, _VERSION = "backlit.checkpoint", "1"


class Checkpoint(NamedTuple):
    #: What the fit was asked to do.
    options: Mapping[str, Any]
    #: The steps that are done, and how long they took.
    step: int
    seconds: float
    tensors: Mapping[str, Tensor]


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    metadata = {
        "format": _FORMAT,
        "version": _VERSION,
        "options": json.dumps(checkpoint.options),
        "step": str(checkpoint.step),
        "seconds": str(checkpoint.seconds),
    }
    tensors = {
        name: tensor.detach().to("cpu", copy=True).contiguous()
        for name, tensor in checkpoint.tensors.items()
    }
    with blaming(path), replacing(path) as partial:
        save_file(tensors, partial, metadata)


def read_checkpoint(path: Path, device: torch.device) -> Checkpoint:
    try:
        with blaming(path), safe_open(path, "pt") as file:
            header = file.metadata() or {}
            if header.get("format") != _FORMAT:
                raise ValueError("is not a checkpoint of backlit's")
            if header["version"] != _VERSION:
                raise ValueError(
                    f"has format version {header['version']}; this backlit reads {_VERSION}"
                )
            names = file.keys()
            tensors = {name: file.get_tensor(name).to(device, copy=True) for name in names}
            options = json.loads(header["options"])
            return Checkpoint(options, int(header["step"]), float(header["seconds"]), tensors)
    except SafetensorError as error:
        raise FileError(path, f"is truncated or corrupt: {error}") from error
