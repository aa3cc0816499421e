"""Three heads and an object, like the scenes of MVP's users and in the terms of `mvpraymarch`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from backlit.compat.mvp import compute_raydirs

MILLIMETRE = 1 / 256


@dataclass(frozen=True)
class Subject:
    boxes: int
    voxels: int
    height: int
    width: int
    step: float = MILLIMETRE
    warp_voxels: int = 0
    is_head: bool = True


SUBJECTS = {
    "head, 256 × 32³, 1024 × 667": Subject(256, 32, 1024, 667),
    "head, 4,096 × 16³ warped, 1024²": Subject(4096, 16, 1024, 1024, warp_voxels=8),
    "head, 16,384 × 8³, 1024 × 667": Subject(16384, 8, 1024, 667),
    "object, 2,048 × 8³, 518², step 1e-4": Subject(2048, 8, 518, 518, step=1e-4, is_head=False),
}


def cube_points(count: int) -> Tensor:
    """[count, count, count, 3] over [-1, 1]³, with x changing fastest."""
    ticks = torch.linspace(-1, 1, count)
    return torch.cartesian_prod(ticks, ticks, ticks).flip(-1).view(count, count, count, 3)


def arguments_for(subject: Subject, shrink: int) -> dict[str, Any]:
    """On the default device. Its random numbers are NumPy's, and so the same on all."""
    random = np.random.default_rng([2021, subject.boxes])
    radii = (
        MILLIMETRE * torch.tensor([95.0, 120, 105])
        if subject.is_head
        else torch.tensor([0.6, 0.85, 0.7])
    )
    spacing = float(radii.mean()) * math.sqrt(4 * math.pi / subject.boxes)
    lay_out = _patches if subject.is_head else _cubes
    directions, rotations, halves = lay_out(subject.boxes, radii, spacing, random)
    positions = directions * radii + 0.05 * spacing * _floats(random.normal(size=directions.shape))

    local = cube_points(subject.voxels) * halves[:, None, None, None]
    points = positions[:, None, None, None] + torch.einsum("kij,kzyxj->kzyxi", rotations, local)
    warp = None
    if side := subject.warp_voxels:
        noise = random.normal(size=(subject.boxes, side, side, side, 3))
        warp = (cube_points(side) + 0.03 * _floats(noise))[None]
    origins, rays, ranges = _rays(subject, shrink)
    return {
        "raypos": origins,
        "raydir": rays,
        "stepsize": subject.step,
        "tminmax": ranges,
        "primtransf": [each[None].contiguous() for each in (positions, rotations, 1 / halves)],
        "template": _matter(points, radii, subject.is_head)[None],
        "warp": warp,
        "algo": int(warp is not None),
    }


def _floats(numbers: Any) -> Tensor:
    return torch.tensor(numbers, dtype=torch.float32)


def _patches(
    count: int, radii: Tensor, spacing: float, random: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Slabs that lie on the skin, in the order of a UV grid: the octahedral one of equal areas."""
    ticks = 2 * (torch.arange(math.isqrt(count)) + 0.5) / math.isqrt(count) - 1
    v, u = torch.cartesian_prod(ticks, ticks).T
    inwards = 1 - u.abs() - v.abs()
    ring = 1 - inwards.abs()
    angle = math.pi / 4 * (1 + (v.abs() - u.abs()) / ring.clamp(min=1e-12))
    across = ring * (2 - ring**2).sqrt()
    x, y = (across * angle.cos()).copysign(u), (across * angle.sin()).copysign(v)
    directions = torch.stack([x, y, -(1 - ring**2).copysign(inwards)], -1)

    tilts = 0.08 * _floats(random.normal(size=(count, 3)))
    normals = normalize(normalize(directions / radii) + tilts)
    tangents = normalize(torch.tensor([[0.01, 1, 0.02]]).cross(normals, -1))
    usual = torch.tensor([0.9 * spacing, 0.9 * spacing, max(0.6 * spacing, 5 * MILLIMETRE)])
    halves = usual * _floats(random.uniform(0.85, 1.15, (count, 3)))
    return directions, torch.stack([tangents, normals.cross(tangents, -1), normals], -1), halves


def _cubes(
    count: int, radii: Tensor, spacing: float, random: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Upright cubes on a Fibonacci spiral, in no order."""
    index = torch.tensor(random.permutation(count), dtype=torch.float64)
    height, angle = 1 - (2 * index + 1) / count, index * math.pi * (3 - math.sqrt(5))
    across = (1 - height**2).sqrt()
    directions = torch.stack([across * angle.cos(), height, across * angle.sin()], -1).float()
    halves = 0.85 * spacing * _floats(random.uniform(0.9, 1.1, (count, 1)))
    return directions, torch.eye(3).expand(count, 3, 3), halves.expand(count, 3)


def _matter(points: Tensor, radii: Tensor, is_head: bool) -> Tensor:
    """Opaque skin under translucent hair, or else a thin shell."""
    altitude = radii.mean() * ((points / radii).norm(dim=-1) - 1)
    density = 255 * (-((altitude / 0.007) ** 2)).exp()
    if is_head:
        skin = 45 * (-altitude / MILLIMETRE).sigmoid()
        hair = 4 + 4 * (300 * points[..., 0]).sin()
        density = skin.lerp(hair, (-40 * points[..., 1] - 8).sigmoid())
    broad, fine = 23 * points + 11 * points.roll(1, -1), 170 * points.roll(2, -1)
    return torch.cat([128 + 70 * broad.sin() + 30 * fine.sin(), density[..., None]], -1)


def _rays(subject: Subject, shrink: int) -> tuple[Tensor, Tensor, Tensor]:
    height, width = subject.height // shrink, subject.width // shrink
    distance, zoom = (1000 * MILLIMETRE, 3.1) if subject.is_head else (3.5, 1.7)
    cosine, sine = math.cos(0.35), math.sin(0.35)
    view = torch.tensor([[[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]]])
    focal, center = torch.full((1, 2), zoom * height), torch.tensor([[width / 2, height / 2]])
    return compute_raydirs(-distance * view[:, 2], view, focal, center, (width, height), 1)
