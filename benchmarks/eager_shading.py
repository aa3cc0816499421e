"""The formulas of `shade_surfaces` in plain PyTorch, for benchmarks/shading.py to time."""

import math
import re
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

_HEADER = (Path(__file__).parents[1] / "src/mesh/materials/brdf.h").read_text()
_ALBEDO = [
    [*map(float, row.split(","))] for row in re.findall(r"\{((?:\s*[-\d.]+,){11}[^}]*)", _HEADER)
]


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)


def polynomial(c: list[float], x: Tensor, y: Tensor) -> Tensor:
    rows = [c[i] + y * (c[i + 1] + y * c[i + 2]) for i in range(0, 12, 3)]
    return rows[0] + x * (rows[1] + x * (rows[2] + x * rows[3]))


def place_of(direction: Tensor) -> tuple[Tensor, Tensor]:
    x, y, z = direction.split(1, -1)
    return torch.atan2(x, -z) / (2 * math.pi) + 0.5, torch.atan2(torch.hypot(x, z), y) / math.pi


def bilinear(maps: Tensor, level: Tensor | int, u: Tensor, v: Tensor) -> Tensor:
    _, height, width, _ = maps.shape
    across, down = u * width - 0.5, v * height - 0.5
    column, row = across.floor(), down.floor()

    def along(row: Tensor) -> Tensor:
        first = (level * height + row.clamp(0, height - 1).long()) * width
        rows = ((first + (column.long() + step) % width).flatten() for step in (0, 1))
        left, right = (
            maps.view(-1, 3).index_select(0, each).view(*u.shape[:-1], 3) for each in rows
        )
        return left.lerp(right, across - column)

    return along(row).lerp(along(row + 1), down - row)


def shade_surfaces(
    base_color: Tensor,
    normals: Tensor,
    positions: Tensor,
    metallic: Tensor,
    roughness: Tensor,
    eyes: Tensor,
    environment: Tensor,
    prefiltered: Tensor,
    lamps: Tensor,
    lamp_colors: Tensor,
) -> Tensor:
    n, v = normalize(normals, dim=-1), normalize(eyes[:, None, None, :3] - positions, dim=-1)
    metal, r = metallic[..., None], roughness[..., None]
    facing, alpha = dot(n, v), r * r
    nv = facing.clamp(min=1e-3)
    whole, bias = (
        (polynomial(a, nv, alpha) / polynomial(b, nv, alpha)).clamp(0, 1)
        for a, b in (_ALBEDO[:2], _ALBEDO[2:])
    )
    bias = bias.minimum(whole)
    f0 = 0.04 * (1 - metal) + metal * base_color
    diffuse = (1 - metal) * (1 - 0.04 * (whole - bias) - bias) * base_color

    g, levels = 1 - nv, len(prefiltered) - 1
    share = 1 - alpha * (1 + (1 - r) * (-1.6 + 1.1 * g + r * (0.9 + 1.6 * g)))
    depth = levels * (r * (1 - g * (0.45 - r * (0.25 + 0.5 * g)))).clamp(0, 1)
    depth = depth.where(depth >= 1, depth * depth)
    level, peak = (
        depth.long().clamp(max=levels - 1),
        place_of(n + share * ((2 * facing - 1) * n - v)),
    )
    smoother = bilinear(prefiltered, (level - 1).clamp(min=0), *peak).where(
        level > 0, bilinear(environment[None], 0, *peak)
    )
    specular = smoother.lerp(bilinear(prefiltered, level, *peak), depth - level)
    radiance = (f0 * (whole - bias) + bias) * specular + diffuse * bilinear(
        prefiltered, levels, *place_of(n)
    )

    alpha2 = r.clamp(min=0.03) ** 4
    for lamp, color in zip(lamps, lamp_colors, strict=True):
        way = lamp[:3] - lamp[3] * positions
        light = normalize(way, dim=-1)
        half = normalize(light + v, dim=-1)
        nl, chord = dot(n, light).clamp(min=0), dot(n - half, n - half)
        spread = alpha2 + (1 - alpha2) * chord * (1 - chord / 4)
        masking = sum(a * (alpha2 + (1 - alpha2) * b * b).sqrt() for a, b in ((nl, nv), (nv, nl)))
        fresnel = f0 + (1 - f0) * (1 - dot(v, half)) ** 5
        brdf = fresnel * alpha2 / (2 * spread * spread * masking) + diffuse
        radiance = radiance + brdf * nl * color / (math.pi * dot(way, way).where(lamp[3] != 0, 1))
    return radiance
