"""How far apart two surfaces are."""

import torch
from torch import Tensor

from backlit._core import ArgumentError
from backlit.scene import Mesh
from backlit.scene.geometry import area_vectors

_SAMPLES = 4096
#: Points are compared with triangles this many pairs at a time.
_PAIRS = 2**22


def surface_distance(mesh: Mesh, reference: Mesh) -> float:
    """The mean distance from either surface to the other, over the reference box's diagonal.

    It is measured exactly from 4096 points of each, which are the same every time.
    """
    shift = torch.tensor(mesh.origin, dtype=torch.float64) - torch.tensor(
        reference.origin, dtype=torch.float64
    )
    shift = shift.to(mesh.vertices)
    forth = distances_to_surface(_samples(mesh) + shift, reference)
    back = distances_to_surface(_samples(reference) - shift, mesh)
    return float((forth.mean() + back.mean()) / 2 / reference.bounds().diff(dim=0).norm())


@torch.no_grad()
def distances_to_surface(points: Tensor, mesh: Mesh) -> Tensor:
    """The exact distances [P] from points [P, 3] to the nearest triangle."""
    corners = _corners(mesh)
    centers = corners.mean(1)
    radii = (corners - centers[:, None]).norm(dim=-1).amax(1)
    distances = []
    for part in points.to(corners).split(max(1, _PAIRS // len(corners))):
        x, y, z = (part[:, axis, None] - centers[:, axis] for axis in range(3))
        reaches = x.mul_(x).addcmul_(y, y).addcmul_(z, z).sqrt_()
        # Only a triangle whose bounding sphere comes nearer than the nearest centre can win.
        least = reaches.amin(1)
        rows, columns = (reaches - radii <= least[:, None]).nonzero().unbind(1)
        exact = _to_triangles(corners[columns] - part[rows, None])
        distances.append(least.scatter_reduce(0, rows, exact, "amin"))
    return torch.cat(distances)


def _to_triangles(corners: Tensor) -> Tensor:
    """The distances [P] from the origin to triangles [P, 3, 3]."""
    edges = corners.roll(-1, 1) - corners
    along = (-(corners * edges).sum(-1) / edges.square().sum(-1)).nan_to_num(0).clamp(0, 1)
    to_edges = (corners + along[..., None] * edges).norm(dim=-1).amin(1)
    normals = edges[:, 0].cross(edges[:, 1], -1)
    above = ((corners.cross(edges, -1) * normals[:, None]).sum(-1) > 0).all(1)
    to_planes = (corners[:, 0] * normals).sum(-1).abs() / normals.norm(dim=-1)
    return torch.where(above, to_planes, to_edges)


def _corners(mesh: Mesh) -> Tensor:
    """[T, 3, 3]. The squared areas of small triangles need double precision."""
    if not len(mesh):
        raise ArgumentError("surface_distance: a mesh must have triangles, but has none")
    return mesh.vertices.detach().double()[mesh.triangles]


def _samples(mesh: Mesh) -> Tensor:
    """Points that are spread evenly over the area."""
    corners = _corners(mesh)
    generator = torch.Generator().manual_seed(0)
    draws = torch.rand(3, _SAMPLES, generator=generator, dtype=torch.float64)
    areas = area_vectors(mesh.vertices.detach().double(), mesh.triangles).norm(dim=-1)
    totals = areas.cpu().cumsum(0)
    chosen = torch.searchsorted(totals, (torch.arange(_SAMPLES) + draws[0]) / _SAMPLES * totals[-1])
    u, v = draws[1:, :, None].to(corners)
    a, b, c = corners[chosen.to(corners.device)].unbind(1)
    return a.lerp(b.lerp(c, v), u.sqrt())
