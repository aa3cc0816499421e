"""A fit's state in one safetensors file, with its options and a checksum in the header."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from backlit.io.errors import blaming
from backlit.io.files import replacing
from backlit.io.tensor_files import read_tensors, write_tensors

_KIND, _VERSION = "checkpoint", 1


class Checkpoint(NamedTuple):
    #: What the fit was asked to do.
    options: Mapping[str, Any]
    #: The steps that are done, and how long they took.
    step: int
    seconds: float
    tensors: Mapping[str, Tensor]


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    header = {
        "options": json.dumps(checkpoint.options),
        "step": str(checkpoint.step),
        "seconds": str(checkpoint.seconds),
    }
    # The trainers take their state on trust, and most damage would pass for a state.
    with replacing(path) as partial:
        write_tensors(partial, _KIND, _VERSION, header, checkpoint.tensors, with_checksum=True)


def read_checkpoint(path: Path, device: torch.device | str) -> Checkpoint:
    header, tensors = read_tensors(path, _KIND, _VERSION)
    with blaming(path):
        return Checkpoint(
            json.loads(header["options"]),
            int(header["step"]),
            float(header["seconds"]),
            {name: each.to(device) for name, each in tensors.items()},
        )
