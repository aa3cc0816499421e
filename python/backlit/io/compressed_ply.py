"""SuperSplat's compressed PLY: four words for each splat, which count within its chunk's ranges."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backlit.io.ply import Ply, encode_ply, origin_comments, stacked
from backlit.io.splat_ply import gaussian_comments, is_antialiased, numbered_fields, rest_count
from backlit.io.splats import (
    base_colors,
    by_channel,
    by_coefficient,
    compact_logarithms,
    constant_features,
    fractions,
    from_smallest_three,
    morton_order,
    packed,
    reordered,
    rounded,
    smallest_three,
    stored_gaussians,
    unpacked,
)
from backlit.scene import Gaussians

#: Harmonics above degree 0 are bytes from minus this to plus this.
GREATEST_HARMONIC = 4

_CHUNK = 256
_VECTOR, _ROTATION, _COLOR = (11, 10, 11), (2, 10, 10, 10), (8, 8, 8, 8)
_POSITIONS, _SCALES, _CHANNELS = "xyz", ("scale_x", "scale_y", "scale_z"), "rgb"


def is_compressed(ply: Ply) -> bool:
    return "chunk" in ply.elements and "packed_position" in ply.elements.get("vertex", {})


def compressed_gaussians(path: Path, ply: Ply) -> Gaussians:
    vertex, chunk, sh = ply.elements["vertex"], ply.elements["chunk"], ply.elements.get("sh")
    count = len(vertex["packed_position"])
    if len(chunk["min_x"]) != -(-count // _CHUNK):
        raise ValueError(f"has {len(chunk['min_x'])} chunks for its {count} splats")

    def fields(name: str, widths: tuple[int, ...]) -> Tensor:
        if vertex[name].dtype.kind == "f":
            raise ValueError(f"has a `{name}` that is not an integer")
        return unpacked(vertex[name], widths) / (2 ** torch.tensor(widths) - 1)

    def within(shares: Tensor, names: Any) -> Tensor:
        ends = (stacked(chunk, [f"{end}_{name}" for name in names]) for end in ("min", "max"))
        lows, highs = (torch.from_numpy(each)[torch.arange(count) // _CHUNK] for each in ends)
        return lows.lerp(highs, shares)

    rotation, rgba = fields("packed_rotation", _ROTATION), fields("packed_color", _COLOR)
    features = constant_features(
        within(rgba[:, :3], _CHANNELS) if "min_r" in chunk else rgba[:, :3]
    )
    if sh:
        rest = numbered_fields(sh, "f_rest", rest_count(sh))
        if len(rest) != count:
            raise ValueError(f"has harmonics for {len(rest)} of its {count} splats")
        rest = ((rest + 0.5) / 128 - 1) * GREATEST_HARMONIC
        features = torch.cat([features, by_coefficient(rest)], 1)
    return stored_gaussians(
        path,
        within(fields("packed_position", _VECTOR), _POSITIONS).numpy(),
        within(fields("packed_scale", _VECTOR), _SCALES).exp(),
        from_smallest_three((3 * rotation[:, 0]).round(), 2 * rotation[:, 1:] - 1),
        rgba[:, 3],
        features,
        antialiased=is_antialiased(ply),
        origin=ply.origin,
    )


def encode_compressed_ply(gaussians: Gaussians) -> bytes:
    scene = reordered(gaussians.detach().to("cpu"), morton_order(gaussians.means))
    chunks = torch.arange(len(scene)) // _CHUNK
    chunk: dict[str, NDArray[Any]] = {}

    def shares(values: Tensor, names: Any) -> Tensor:
        """Also notes the chunks' ranges."""
        values, ends = values.float(), []
        for end in ("min", "max"):
            blank, rows = (
                values.new_zeros(-(-len(scene) // _CHUNK), 3),
                chunks[:, None].expand(-1, 3),
            )
            ends.append(blank.scatter_reduce(0, rows, values, f"a{end}", include_self=False))
            chunk.update(zip((f"{end}_{name}" for name in names), ends[-1].numpy().T, strict=True))
        return fractions(values, ends[0][chunks], ends[1][chunks])

    def words(widths: tuple[int, ...], *parts: Tensor) -> NDArray[np.uint32]:
        levels = 2 ** torch.tensor(widths) - 1
        return packed((torch.column_stack(parts).clamp(0, 1) * levels).round(), widths)

    largest, others = smallest_three(scene.quats)
    vertex = {
        "packed_position": words(_VECTOR, shares(scene.means, _POSITIONS)),
        "packed_rotation": words(_ROTATION, largest / 3, others / 2 + 0.5),
        "packed_scale": words(_VECTOR, shares(compact_logarithms(scene.scales), _SCALES)),
        "packed_color": words(_COLOR, shares(base_colors(scene), _CHANNELS), scene.opacities),
    }
    elements = {"chunk": chunk, "vertex": vertex}
    if scene.degree:
        rest = rounded((by_channel(scene.features) / GREATEST_HARMONIC + 1) * 128 - 0.5)
        elements["sh"] = {f"f_rest_{i}": column for i, column in enumerate(rest.numpy().T)}
    return encode_ply(elements, [*gaussian_comments(scene), *origin_comments(scene.origin)])
