"""PlayCanvas's SOG, version 2: a zip of lossless WebP pictures with a pixel for each splat.

Scales and colours are bytes that look up codebooks in `meta.json`. Harmonics above degree 0 come
from a palette, itself a picture, which many splats share.
"""

import json
import math
import zipfile
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from backlit.io.codebooks import scalar_codebook, vector_codebook
from backlit.io.errors import blaming
from backlit.io.fields import Fields, parse_json
from backlit.io.files import read_bytes
from backlit.io.images import open_bytes
from backlit.io.origin import format_origin, parse_origin
from backlit.io.splats import (
    check_expansion,
    compact_logarithms,
    fractions,
    from_smallest_three,
    importance,
    morton_order,
    reordered,
    rounded,
    smallest_three,
    stored_gaussians,
)
from backlit.scene import Gaussians

_VERSION = 2
_FIRST_QUATERNION_TAG = 252
_PALETTE_COLUMNS, _LEAST_PALETTE, _GREATEST_PALETTE = 64, 2**10, 2**16
_WEBP_SIDE = 16383


def read_sog(path: Path) -> Gaussians:
    data = read_bytes(path)
    with blaming(path):
        try:
            with zipfile.ZipFile(BytesIO(data)) as archive:
                return _Bundle(archive, len(data)).gaussians(path)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ValueError(f"is truncated, corrupt or no SOG file: {error}") from error


class _Bundle:
    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive, self._size = archive, size
        check_expansion(sum(member.file_size for member in archive.infolist()), size)
        self._meta = Fields(parse_json(self._member("meta.json")))
        if (version := self._meta.integer("version", 1)) != _VERSION:
            raise ValueError(f"is SOG version {version}; backlit reads version {_VERSION}")
        self._count = self._meta.integer("count")

    def gaussians(self, path: Path) -> Gaussians:
        meta, means, higher = self._meta, self._meta.object("means"), self._meta.object("shN")
        coefficients = (higher.choice("bands", range(4), 0) + 1) ** 2
        check_expansion(self._count * (17 + 3 * coefficients), self._size)

        steps = self._pixels("means", 0)[:, :3] + 256 * self._pixels("means", 1)[:, :3]
        lows, highs = (torch.from_numpy(means.array(end, (3,))) for end in ("mins", "maxs"))
        logarithms = lows.lerp(highs, steps.double() / 65535)
        quats, base = self._pixels("quats"), self._pixels("sh0")
        if (quats[:, 3] < _FIRST_QUATERNION_TAG).any():
            raise ValueError("is corrupt: a rotation does not say which of its parts is largest")
        features = self._looked_up("sh0", base)[:, None]
        if coefficients > 1:
            features = torch.cat([features, self._harmonics(coefficients - 1)], 1)
        return stored_gaussians(
            path,
            logarithms.abs().expm1().copysign(logarithms).numpy(),
            self._looked_up("scales", self._pixels("scales")).exp(),
            from_smallest_three(quats[:, 3] - _FIRST_QUATERNION_TAG, quats[:, :3] / 127.5 - 1),
            base[:, 3] / 255,
            features,
            antialiased=meta.text("model", "") == "antialiased" or meta.flag("antialias"),
            origin=parse_origin(meta.object("asset").text("backlit_origin", "0 0 0")),
        )

    def _harmonics(self, coefficients: int) -> Tensor:
        low, high, *_ = self._pixels("shN", 1).T
        labels = low + 256 * high
        entries = int(labels.max()) + 1 if len(labels) else 0
        palette = self._looked_up("shN", self._pixels("shN", 0, entries * coefficients))
        return palette.view(entries, coefficients, 3)[labels]

    def _looked_up(self, field: str, pixels: Tensor) -> Tensor:
        entry = self._meta.object(field)
        codebook = torch.from_numpy(entry.array("codebook", (entry.length("codebook"),))).float()
        if (pixels[:, :3] >= len(codebook)).any():
            raise ValueError(f"has `{field}` beyond the {len(codebook)} values of their codebook")
        return codebook[pixels[:, :3]]

    def _pixels(self, field: str, index: int = 0, count: int | None = None) -> Tensor:
        """[count, 4], the first of a field's picture: by default one for each splat."""
        names, count = (
            self._meta.object(field).texts("files"),
            self._count if count is None else count,
        )
        if index >= len(names):
            raise ValueError(f"names too few pictures for `{field}`")
        with open_bytes(self._member(names[index]), f"has a picture {names[index]} that ") as image:
            check_expansion(4 * image.width * image.height, self._size)
            pixels = np.array(image.convert("RGBA")).reshape(-1, 4)
        if len(pixels) < count:
            raise ValueError(f"has a picture {names[index]} with {len(pixels)} of {count} pixels")
        return torch.from_numpy(pixels[:count]).int()

    def _member(self, name: str) -> bytes:
        if name not in self._archive.namelist():
            raise ValueError(f"is no SOG file, or a part of one: it lacks {name}")
        member = self._archive.getinfo(name)
        # Only these two stop expanding at the size that the archive states.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"has {name} compressed by another method than Deflate")
        with self._archive.open(member) as file:
            return file.read(member.file_size)


def encode_sog(gaussians: Gaussians) -> bytes:
    if not 0 < len(gaussians) <= _WEBP_SIDE**2:
        raise ValueError(f"a SOG file holds from 1 to {_WEBP_SIDE**2} splats")
    scene = reordered(gaussians.detach().to("cpu"), morton_order(gaussians.means))
    width = min(4 * math.ceil(math.sqrt(len(scene)) / 4), _WEBP_SIDE)
    files: dict[str, bytes] = {}

    def pictures(width: int = width, **pixels: Tensor) -> list[str]:
        files.update({f"{name}.webp": _webp(each, width) for name, each in pixels.items()})
        return list(files)[-len(pixels) :]

    logarithms = scene.means.double().abs().log1p().copysign(scene.means)
    lows, highs = logarithms.aminmax(dim=0)
    highs = highs.maximum(lows + 1e-6)  # Readers take an empty range for one of length 1.
    steps = rounded(65535 * fractions(logarithms, lows, highs), 65535)
    largest, others = smallest_three(scene.quats)
    quats = torch.column_stack([rounded(127.5 * (others + 1)), largest + _FIRST_QUATERNION_TAG])
    scale_levels, scales = scalar_codebook(compact_logarithms(scene.scales))
    color_levels, colors = scalar_codebook(scene.features[:, 0])
    base = torch.column_stack([colors, rounded(255 * scene.opacities)])
    meta: dict[str, Any] = {
        "version": _VERSION,
        "asset": {"generator": "backlit"},
        "count": len(scene),
        "means": {
            "mins": lows.tolist(),
            "maxs": highs.tolist(),
            "files": pictures(means_l=steps & 255, means_u=steps >> 8),
        },
        "scales": {"codebook": scale_levels.tolist(), "files": pictures(scales=scales)},
        "quats": {"files": pictures(quats=quats)},
        "sh0": {"codebook": color_levels.tolist(), "files": pictures(sh0=base)},
    }
    if scene.degree:
        palette, labels = _palette(scene)
        levels, entries = scalar_codebook(palette)
        names = pictures(_PALETTE_COLUMNS * palette.shape[1], shN_centroids=entries.flatten(0, 1))
        names += pictures(shN_labels=torch.column_stack([labels & 255, labels >> 8, 0 * labels]))
        layout = {"count": len(palette), "bands": scene.degree}
        meta["shN"] = layout | {"codebook": levels.tolist(), "files": names}
    if scene.antialiased:  # As PlayCanvas and Spark each spell it.
        meta |= {"model": "antialiased", "antialias": True}
    if any(scene.origin):
        meta["asset"]["backlit_origin"] = format_origin(scene.origin)

    with zipfile.ZipFile(bundle := BytesIO(), "w") as archive:
        for name, data in {"meta.json": json.dumps(meta).encode(), **files}.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return bundle.getvalue()


def _palette(scene: Gaussians) -> tuple[Tensor, Tensor]:
    """Entries [E, K - 1, 3] for the harmonics above degree 0, and each splat's row."""
    size = min(max(len(scene) // 2, _LEAST_PALETTE), _GREATEST_PALETTE)
    # The largest splats are mostly far background, which is no larger in a picture than the rest.
    weights = importance(scene).float()
    cap = weights.kthvalue(math.ceil(0.9 * len(scene))).values.clamp(1e-30, 1e30)
    points = scene.features[:, 1:].flatten(1).float()
    entries, labels = vector_codebook(points, (weights / cap).clamp(1e-4, 1), size)
    return entries.unflatten(1, (-1, 3)), labels


def _webp(pixels: Tensor, width: int) -> bytes:
    """From bytes [N, 3 or 4]. `exact` keeps the colour of pixels whose alpha is zero."""
    padded = pad(pixels.to(torch.uint8), (0, 0, 0, -len(pixels) % width), value=255)
    image = Image.fromarray(padded.unflatten(0, (-1, width)).numpy())
    image.save(file := BytesIO(), "WEBP", lossless=True, exact=True, quality=50)
    return file.getvalue()
