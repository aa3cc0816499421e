"""safetensors files whose header says what backlit keeps in them, and in which version."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from backlit.io.errors import blaming, check_version
from backlit.io.files import size_of


def read_tensors(path: Path, kind: str, version: int) -> tuple[dict[str, str], dict[str, Tensor]]:
    """The header, and the tensors on the CPU. A checksum is verified if there is one."""
    with blaming(path):
        if not size_of(path):
            raise ValueError("is empty")
        try:
            with safe_open(path, "pt") as file:
                header, names = file.metadata() or {}, file.keys()
                if header.get("format") != f"backlit.{kind}":
                    raise ValueError(f"does not hold backlit's {kind}")
                check_version(header["version"], version)
                # The file is mapped, and a running fit will replace it.
                tensors = {name: file.get_tensor(name).clone() for name in names}
        except (SafetensorError, RuntimeError) as error:
            raise ValueError(f"is truncated or corrupt: {error}") from error
        if "crc32" in header and header.pop("crc32") != _checksum(header, tensors):
            raise ValueError("is corrupt: it does not match its checksum")
    return header, tensors


def write_tensors(
    path: Path,
    kind: str,
    version: int,
    header: Mapping[str, str],
    tensors: Mapping[str, Tensor],
    *,
    with_checksum: bool = False,
) -> None:
    header = {"format": f"backlit.{kind}", "version": str(version), **header}
    # safetensors refuses tensors that share memory.
    copies = {
        name: each.detach().to("cpu", copy=True).contiguous() for name, each in tensors.items()
    }
    if with_checksum:
        header["crc32"] = _checksum(header, copies)
    # safetensors would leave the file readable by its owner alone, whatever the umask.
    path.touch()
    mode = path.stat().st_mode
    try:
        save_file(copies, path, header)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    path.chmod(mode)


def _checksum(header: Mapping[str, str], tensors: Mapping[str, Tensor]) -> str:
    layout = {name: (str(each.dtype), each.shape) for name, each in tensors.items()}
    checksum = zlib.crc32(json.dumps([header, layout], sort_keys=True).encode())
    for _, tensor in sorted(tensors.items()):
        if tensor.numel():
            data = tensor.as_strided([tensor.numel()], [1]).view(torch.uint8)
            checksum = zlib.crc32(data.numpy().data, checksum)
    return f"{checksum:08x}"
