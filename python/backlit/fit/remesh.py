"""Remeshing by way of a voxel grid: a surface becomes occupancy, and occupancy even quads.

The round trip removes folds and self-intersections, and lets the topology change.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

import backlit.torch as ops
from backlit.scene.geometry import area_vectors
from backlit.scene.shading import face_attributes


def triangles_of(quads: Tensor) -> Tensor:
    """Quads [Q, 4] as triangles [2Q, 3]."""
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3).int()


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
    for raster in rasters:
        sign = face_attributes(entering, raster)[0, ..., None]
        height = (raster.depth[0, ..., None] * (reach / 2)).clamp(0, z)
        changes.scatter_add_(2, height.long(), sign * (1 - height.frac()))
        changes.scatter_add_(2, height.long() + 1, sign * height.frac())
    for level in range(1, z):  # `cumsum` refuses to run in PyTorch's deterministic mode on CUDA.
        changes[..., level] += changes[..., level - 1]
    return avg_pool2d(changes[..., :z].clamp(0, 1).movedim(2, 0), 2).movedim(0, 2)


def surface_net(occupancy: Tensor, level: float) -> tuple[Tensor, Tensor]:
    """Vertices [V, 3] and outward quads [Q, 4] round the unit cells with occupancy above a level.

    Surface nets (Gibson 1998): a quad parts each pair of neighbouring cells of which one is inside,
    and each corner of a quad sits at the mean of the crossings round it.
    """
    field = pad(occupancy, (1,) * 6) - level
    axes = torch.eye(3, dtype=torch.int64, device=field.device)
    strides = axes.new_tensor([field.shape[1] * field.shape[2], field.shape[2], 1])
    crossings, corners = [], []
    for axis in range(3):
        here, there = field, field.roll(-1, axis)
        cells = ((here > 0) != (there > 0)).nonzero()
        here, there = here[cells.unbind(1)], there[cells.unbind(1)]
        crossings.append(cells - 0.5 + (here / (here - there))[:, None] * axes[axis])
        w, u, v = strides.roll(-axis)
        ring = (cells * strides).sum(1, keepdim=True) + torch.stack([w, w + u, w + u + v, w + v])
        corners.append(torch.where(here[:, None] > 0, ring, ring.flip(1)))

    _, quads, counts = torch.cat(corners).unique(return_inverse=True, return_counts=True)
    sums = field.new_zeros(len(counts), 3)
    sums.index_add_(0, quads.flatten(), torch.cat(crossings).repeat_interleave(4, 0))
    return sums / counts[:, None], quads
