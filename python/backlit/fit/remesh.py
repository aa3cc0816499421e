"""Remeshing by way of a voxel grid: a surface becomes occupancy, and occupancy even quads.

The round trip removes folds and self-intersections, and lets the topology change.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

import backlit.torch as ops
from backlit.fit.hull import Hull, cell_centers
from backlit.scene import face_attributes
from backlit.scene.box import Box
from backlit.scene.geometry import area_vectors

#: Occupancy that counts as inside. Below ½, it keeps parts thinner than a cell.
LEVEL = 0.35


class Voxels(NamedTuple):
    """Cubic cells, and the share of each that a solid fills."""

    #: [X, Y, Z].
    occupancy: Tensor
    #: [3], the grid's corner in the world.
    corner: Tensor
    #: [3, 3], whose rows are the grid's axes in the world.
    axes: Tensor
    #: The side of a cell.
    cell: float

    @staticmethod
    def of(hull: Hull) -> Voxels:
        return Voxels(hull.occupancy, hull.lower, torch.eye(3).to(hull.lower), hull.cell)

    @staticmethod
    def empty(box: Box, across: int) -> Voxels:
        """Cells that fill a box, so many along its longest side."""
        cell = 2 * float(box.half_extents.max()) / across
        sides = (2 * box.half_extents / cell).round().clamp(min=1)
        corner = box.center - (cell / 2 * sides[:, None] * box.axes).sum(0)
        return Voxels(box.center.new_zeros(sides.int().tolist()), corner, box.axes, cell)

    def to_world(self, points: Tensor) -> Tensor:
        """Points [..., 3] that are given in cells from the corner."""
        return self.corner + self.cell * (points[..., None] * self.axes).sum(-2)

    def to_cells(self, points: Tensor) -> Tensor:
        return ((points - self.corner)[..., None, :] * self.axes).sum(-1) / self.cell

    def centers(self) -> Tensor:
        """[X, Y, Z, 3] in the world."""
        return self.to_world(cell_centers(torch.zeros_like(self.corner), 1, self.occupancy.shape))

    def filled(self, vertices: Tensor, triangles: Tensor) -> Voxels:
        """The same cells, with the solid inside a closed surface."""
        shape = self.occupancy.shape
        return self._replace(occupancy=voxelize(self.to_cells(vertices), triangles, shape))

    def coarser(self, factor: float) -> Voxels:
        """The same solid in cells that are `factor` times as wide."""
        planes = interpolate(self.occupancy[None, None], scale_factor=1 / factor, mode="trilinear")
        return self._replace(occupancy=planes[0, 0], cell=self.cell * factor)

    def surface(self) -> tuple[Tensor, Tensor]:
        """Vertices [V, 3] in the world, and outward quads [Q, 4]."""
        vertices, triangles, _ = ops.isosurface(-pad(self.occupancy, (1,) * 6), -LEVEL)
        return self.to_world(vertices - 0.5), quads_of(triangles)


def triangles_of(quads: Tensor) -> Tensor:
    """Quads [Q, 4] as triangles [2Q, 3]."""
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3).int()


def quads_of(triangles: Tensor) -> Tensor:
    return triangles.view(-1, 6)[:, [0, 1, 2, 5]].long()


def without_specks(
    vertices: Tensor, quads: Tensor, least_quads: int, least_share: float
) -> tuple[Tensor, Tensor]:
    """A closed surface without its cavities, and without parts that are too small.

    Args:
        least_share: of the quads of the greatest part, which always stays.
    """
    if not len(quads):
        return vertices, quads
    parts = _connected_parts(quads, len(vertices))[quads[:, 0]]
    a, b, c, d = (vertices - vertices.mean(0)).double()[quads].unbind(1)
    cones = (a * (c - a).cross(d - b, -1)).sum(-1)
    volumes = cones.new_zeros(len(vertices)).index_add_(0, parts, cones)
    sizes = torch.zeros_like(volumes).index_add_(0, parts, torch.ones_like(cones))
    greatest = float((sizes * (volumes > 0)).max())
    kept = (volumes > 0) & (sizes >= min(max(least_quads, least_share * greatest), greatest))
    used, quads = quads[kept[parts]].unique(return_inverse=True)
    return vertices[used], quads


def _connected_parts(faces: Tensor, vertex_count: int) -> Tensor:
    """For each vertex, the least one that it is connected to, by hooking and pointer jumping."""
    labels = torch.arange(vertex_count, device=faces.device)
    while not torch.equal(own := labels[faces], least := own.amin(1, keepdim=True).expand_as(own)):
        labels = labels.scatter_reduce(0, own.flatten(), least.flatten(), "amin")
        for _ in range(4):
            labels = labels[labels]
    return labels


def voxelize(vertices: Tensor, triangles: Tensor, shape: Sequence[int]) -> Tensor:
    """The share [X, Y, Z] of each unit cell that a closed surface winds round.

    Four columns run along z through each cell. Depth peeling finds where they cross the surface,
    and a running sum of those crossings, in or out, is the winding number.
    """
    x, y, z = shape
    reach = 2 * float(vertices[:, 2].abs().max()) + 1  # Crossings outside the grid count too.
    clip = vertices[:, [1, 0, 2]] * 2 / vertices.new_tensor([y, x, reach])
    clip = pad(clip - vertices.new_tensor([1, 1, 0]), (0, 1), value=1.0)
    layers = 8
    while (rasters := ops.rasterize_layers(clip[None], triangles, (2 * x, 2 * y), layers))[
        -1
    ].mask.any():
        layers *= 2

    entering = -area_vectors(vertices, triangles)[:, 2].sign()
    changes = vertices.new_zeros(2 * x, 2 * y, z + 2)
    crossings = vertices.new_zeros(2 * x, 2 * y)
    for raster in rasters:
        sign = face_attributes(entering, raster)[0, ..., None]
        crossings += sign[..., 0]
        height = (raster.depth[0, ..., None] * (reach / 2)).clamp(0, z)
        changes.scatter_add_(2, height.long(), sign * (1 - height.frac()))
        changes.scatter_add_(2, height.long() + 1, sign * height.frac())
    for level in range(1, z):  # `cumsum` refuses to run in PyTorch's deterministic mode on CUDA.
        changes[..., level] += changes[..., level - 1]
    # A column that grazes a triangle may count it the wrong way, and would end as a needle.
    closed = (crossings == 0).to(changes)
    inside = avg_pool2d(changes[..., :z].clamp(0, 1).movedim(2, 0) * closed, 2)
    return (inside / avg_pool2d(closed[None], 2).clamp(min=0.25)).movedim(0, 2)
