"""The scenes that the mesh benchmarks draw."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor


@dataclass(frozen=True)
class Workload:
    triangles: int
    views: int
    side: int
    texture_side: int
    shells: int = 1
    #: A mesh to draw in place of the torus.
    file: Path | None = None
    #: From the camera to the centre of the mesh, whose radius is about one.
    distance: float = 3.0
    shuffled: bool = False


TORI = {
    "tiny": Workload(1_000, views=1, side=256, texture_side=256),
    "faces": Workload(70_000, views=32, side=224, texture_side=512),
    "poses": Workload(16_000, views=252, side=160, texture_side=1024),
    "asset": Workload(100_000, views=4, side=1024, texture_side=2048),
    "lowpoly": Workload(2_000, views=1, side=2048, texture_side=1024, shells=8),
    "scan": Workload(2_000_000, views=1, side=2048, texture_side=4096),
    "huge": Workload(12_000_000, views=1, side=4096, texture_side=4096),
}


def of_file(file: Path) -> dict[str, Workload]:
    whole = replace(TORI["asset"], file=file)
    return {
        file.stem: whole,
        f"{file.stem}/shuffled": replace(whole, shuffled=True),
        f"{file.stem}/close": replace(whole, distance=1.0),
        f"{file.stem}/inside": replace(whole, distance=0.0),
    }


@dataclass(frozen=True)
class Scene:
    positions: Tensor
    triangles: Tensor
    uv: Tensor
    texels: Tensor
    size: tuple[int, int]


def build(workload: Workload, device: str) -> Scene:
    torch.manual_seed(0)
    with torch.device(device):
        points, triangles, uv = _load(workload.file) if workload.file else _torus(workload)
        if workload.shuffled:
            triangles = triangles[torch.randperm(len(triangles))]
        positions = _view(points, workload)
        texels = torch.rand(1, workload.texture_side, workload.texture_side, 3)
    return Scene(
        positions.requires_grad_(),
        triangles.int(),
        uv[None].contiguous().requires_grad_(),
        texels.requires_grad_(),
        (workload.side, workload.side),
    )


def _torus(workload: Workload) -> tuple[Tensor, Tensor, Tensor]:
    """Nested tori with bumps on them."""
    shells = workload.shells
    side = round(math.sqrt(workload.triangles / (2 * shells))) + 1
    uv = torch.cartesian_prod(*[torch.linspace(0, 1, side)] * 2)
    index = torch.arange(shells * side * side).view(shells, side, side)
    a, b, c, d = index[:, :-1, :-1], index[:, :-1, 1:], index[:, 1:, :-1], index[:, 1:, 1:]
    triangles = torch.stack([a, b, c, b, d, c], -1).view(-1, 3)

    ring, tube = math.tau * uv.T
    growth = torch.linspace(0.6, 1, shells + 1)[1:, None]
    thickness = growth * (0.42 + 0.04 * (9 * ring).sin() * (7 * tube).sin())
    radius = 0.6 + thickness * tube.cos()
    points = torch.stack([radius * ring.cos(), radius * ring.sin(), thickness * tube.sin()], -1)
    return points.view(-1, 3), triangles, uv.repeat(shells, 1)


def _load(file: Path) -> tuple[Tensor, Tensor, Tensor]:
    import trimesh

    mesh = trimesh.load_mesh(file)
    points = torch.tensor(mesh.vertices, dtype=torch.float32)
    points = points - points.mean(0)
    points = points / points.norm(dim=-1).max()
    return points, torch.tensor(mesh.faces), (points[:, :2] + 1) / 2


def _view(points: Tensor, workload: Workload) -> Tensor:
    """Cameras that circle the x axis."""
    angles = 0.5 + 0.37 * torch.arange(workload.views)[:, None]
    turned = torch.complex(points[:, 1], points[:, 2]) * torch.polar(torch.ones(()), angles)
    w = workload.distance - turned.imag
    near, far, focal = 0.1, 10.0, 2.6
    z = ((far + near) * w - 2 * far * near) / (far - near)
    return torch.stack([focal * points[:, 0].expand_as(w), focal * turned.real, z, w], -1)
