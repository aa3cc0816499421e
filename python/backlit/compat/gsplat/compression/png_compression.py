"""Gaussians as square pictures, after Morgenstern et al., arXiv:2312.13299, in gsplat's layout.

meta.json                 each parameter's shape, type and range
means_u.png, means_l.png  the upper and lower bytes of sign(x) ln(1 + |x|)
scales.png, quats.png, opacities.png, sh0.png
shN.npz                   a codebook of 6-bit centroids, and a label for each Gaussian
NAME.npz                  any other parameter, as it is
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from backlit._core import ArgumentError
from backlit.compat.gsplat.compression._codebook import codebook
from backlit.io.errors import blaming
from backlit.io.files import read_text, replacing
from backlit.io.splats import are_finite, morton_order

_PICTURES = ("scales", "quats", "opacities", "sh0")
_CODEBOOK_SIZE, _CODEBOOK_BITS = 1 << 16, 6

# Fainter than 1/255, which no rasterizer draws.
_INVISIBLE_LOGIT = -6.0

#: A parameter's entry in `meta.json`.
Entry = dict[str, Any]


@dataclass
class PngCompression:
    """Quantises the parameters of a fit, as they are before their activations.

    Invisible Gaussians fill the square, where gsplat drops real ones; `decompress` leaves them out.
    """

    #: Puts neighbours in space side by side, which shrinks the files and changes the order.
    use_sort: bool = True
    verbose: bool = True

    @torch.no_grad()
    def compress(self, compress_dir: str, splats: Mapping[str, Tensor]) -> None:
        if missing := [name for name in ("means", "opacities") if name not in splats]:
            raise ArgumentError(f"compress: `splats` lacks {', '.join(missing)}")
        count = len(splats["means"])
        if count == 0 or not are_finite(list(splats.values())).all():
            raise ArgumentError("compress: `splats` must have some Gaussians, all of them finite")

        rows = morton_order(splats["means"].cpu()) if self.use_sort else torch.arange(count)
        side = math.isqrt(count - 1) + 1
        rows = torch.cat([rows, rows[-1].expand(side * side - count)])

        folder, meta = Path(compress_dir), {}
        for name, parameter in splats.items():
            values = parameter[rows.to(parameter.device)]
            if name == "opacities":
                values[count:] = _INVISIBLE_LOGIT
            dtype = str(values.dtype).removeprefix("torch.")
            meta[name] = {"shape": list(values.shape), "dtype": dtype, "count": count}
            if values.numel():
                meta[name] |= _write(folder, name, values, side)
        with replacing(folder / "meta.json") as path:
            path.write_text(json.dumps(meta))
        if self.verbose:
            print(f"Compressed {count} Gaussians into {folder}.")

    def decompress(self, compress_dir: str) -> dict[str, Tensor]:
        """The parameters, on the CPU."""
        folder, splats = Path(compress_dir), {}
        with blaming(folder / "meta.json"):
            for name, entry in json.loads(read_text(folder / "meta.json")).items():
                shape = entry["shape"]
                values = _read(folder, name, entry) if math.prod(shape) else torch.zeros(shape)
                values = values.reshape(shape)[: entry.get("count")]
                splats[name] = values.to(getattr(torch, entry["dtype"]))
        return splats


def _write(folder: Path, name: str, values: Tensor, side: int) -> Entry:
    rows = values.reshape(len(values), -1)
    if name == "means":
        levels, entry = _quantized(rows.sign() * rows.abs().log1p(), 16, per_column=True)
        _write_picture(folder / "means_u.png", levels >> 8, side)
        _write_picture(folder / "means_l.png", levels & 255, side)
    elif name in _PICTURES:
        rows = normalize(rows) if name == "quats" else rows
        levels, entry = _quantized(rows, 8, per_column=True)
        _write_picture(folder / f"{name}.png", levels, side)
    elif name == "shN":
        centroids, labels = codebook(rows.float(), _CODEBOOK_SIZE)
        levels, entry = _quantized(centroids, _CODEBOOK_BITS, per_column=False)
        entry["quantization"] = _CODEBOOK_BITS
        _write_arrays(folder / "shN.npz", centroids=levels.byte(), labels=labels.to(torch.uint16))
    else:
        entry = {}
        _write_arrays(folder / f"{name}.npz", arr=values)
    return entry


def _read(folder: Path, name: str, entry: Entry) -> Tensor:
    if name == "means":
        upper, lower = (_read_picture(folder / f"means_{byte}.png") for byte in "ul")
        logarithms = _dequantized(256 * upper + lower, 16, entry)
        return logarithms.sign() * logarithms.abs().expm1()
    if name in _PICTURES:
        return _dequantized(_read_picture(folder / f"{name}.png"), 8, entry)
    with np.load(folder / f"{name}.npz") as arrays:
        if name != "shN":
            return torch.from_numpy(arrays["arr"])
        centroids, labels = (torch.from_numpy(arrays[key]) for key in ("centroids", "labels"))
    return _dequantized(centroids, entry["quantization"], entry)[labels.long()]


def _quantized(rows: Tensor, bits: int, per_column: bool) -> tuple[Tensor, Entry]:
    low, high = rows.double().aminmax(dim=0 if per_column else None)
    shares = (rows - low) / torch.where(high > low, high - low, 1)
    return (shares * (2**bits - 1)).round().int(), {"mins": low.tolist(), "maxs": high.tolist()}


def _dequantized(levels: Tensor, bits: int, entry: Entry) -> Tensor:
    low, high = (torch.tensor(entry[key], dtype=torch.float64) for key in ("mins", "maxs"))
    return low.lerp(high, levels.double() / ((1 << bits) - 1))


def _write_picture(path: Path, levels: Tensor, side: int) -> None:
    with replacing(path) as partial:
        Image.fromarray(levels.byte().view(side, side, -1).squeeze(2).cpu().numpy()).save(partial)


def _read_picture(path: Path) -> Tensor:
    with Image.open(path) as picture:
        return torch.from_numpy(np.array(picture, np.int32)).view(math.prod(picture.size), -1)


def _write_arrays(path: Path, **arrays: Tensor) -> None:
    with replacing(path) as partial:
        np.savez_compressed(partial, **{k: v.cpu().numpy() for k, v in arrays.items()})  # type: ignore[arg-type]
