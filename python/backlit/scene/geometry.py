"""Differentiable quantities of a triangle mesh: normals, and measures of roughness."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from backlit.torch._peeling import weld

# Small enough to leave the normals of a microscopic mesh alone; only zero stays zero.
_NO_LENGTH = 1e-30

# Where the smooth normal leaves its triangle's by more than about 25°, the mesh has a crease.
_CREASE_COSINE = 0.9


def face_normals(vertices: Tensor, triangles: Tensor) -> Tensor:
    """Unit normals [..., T, 3] of vertices [..., V, 3]. A triangle without area gets zero."""
    return normalize(area_vectors(vertices, triangles), dim=-1, eps=_NO_LENGTH)


def vertex_normals(vertices: Tensor, triangles: Tensor) -> Tensor:
    """Unit normals [..., V, 3]: the mean of the triangles round each vertex, weighted by area."""
    return _unit_sums(area_vectors(vertices, triangles), triangles, vertices)


def corner_normals(vertices: Tensor, triangles: Tensor, places: Tensor | None = None) -> Tensor:
    """Unit normals [T, 3, 3], smooth except at creases, whether or not vertices are shared.

    Vertices count as one if their positions are equal, or else their rows of `places` [V, C].
    """
    welded = weld(vertices.detach() if places is None else places, triangles)
    # A triangle that cannot be drawn shrinks to a point, and so spoils no other.
    vertices, triangles = vertices.nan_to_num(0, 0, 0), triangles.where(welded >= 0, 0)
    welded = welded.clamp(min=0)

    areas = area_vectors(vertices, triangles)
    faces = normalize(areas, dim=-1, eps=_NO_LENGTH)[:, None]
    smooth = _unit_sums(areas, welded, vertices).index_select(0, welded.flatten()).view(-1, 3, 3)
    agrees = (smooth * faces).sum(-1, keepdim=True) > _CREASE_COSINE
    return smooth.where(agrees, faces)


def _unit_sums(vectors: Tensor, triangles: Tensor, vertices: Tensor) -> Tensor:
    """The direction of the sum of the triangles' vectors [..., T, 3] round each vertex."""
    by_corner = vectors.repeat_interleave(3, dim=-2)
    sums = torch.zeros_like(vertices).index_add(-2, triangles.flatten(), by_corner)
    return normalize(sums, dim=-1, eps=_NO_LENGTH)


def area_vectors(vertices: Tensor, triangles: Tensor) -> Tensor:
    """Each triangle's normal times its area, [..., T, 3]."""
    a, b, c = (vertices.index_select(-2, corner) for corner in triangles.unbind(1))
    return (b - a).cross(c - a, -1) / 2


class Adjacency:
    """Who is next to whom in triangles [T, 3]. Building it waits for the device; using it does not.

    Attributes:
        edges: [E, 2] vertex indices, each edge once.
        hinges: [F, 2] indices of triangles that share an edge.
    """

    def __init__(self, triangles: Tensor, vertex_count: int) -> None:
        ends = torch.stack([triangles, triangles.roll(-1, 1)], -1).flatten(0, 1).long()
        keys, order = (ends.amin(1) * vertex_count + ends.amax(1)).sort(stable=True)
        repeated = keys[1:] == keys[:-1]
        self.hinges = torch.stack([order[:-1][repeated], order[1:][repeated]], 1) // 3
        keys = keys.unique_consecutive()
        self.edges = torch.stack([keys // vertex_count, keys % vertex_count], 1)

        owners, order = self.edges.flatten().sort(stable=True)
        self._neighbors = self.edges.flip(1).flatten()[order]
        self._starts = torch.searchsorted(owners, torch.arange(vertex_count, device=owners.device))
        self._connected = torch.bincount(owners, minlength=vertex_count)[:, None] > 0

    def neighbor_mean(self, values: Tensor) -> Tensor:
        """For values [..., V, C], the mean over each vertex's neighbours; zero if it has none."""
        rows = values.movedim(-2, 0)
        means = embedding_bag(self._neighbors, rows.flatten(1), self._starts, mode="mean")
        return means.view(rows.shape).movedim(0, -2)


def laplacian_loss(values: Tensor, adjacency: Adjacency) -> Tensor:
    """The mean squared distance of values [..., V, C] from the mean of their neighbours."""
    offsets = (values - adjacency.neighbor_mean(values)) * adjacency._connected
    return offsets.square().sum() / max(values.shape[:-1].numel(), 1)


def normal_loss(vertices: Tensor, triangles: Tensor, adjacency: Adjacency) -> Tensor:
    """The mean of 1 - cos θ, over the angles θ between the normals of neighbouring triangles.

    The vertices are [..., V, 3].
    """
    normals = face_normals(vertices, triangles)
    first, second = (normals.index_select(-2, side) for side in adjacency.hinges.T)
    return (1 - (first * second).sum(-1)).sum() / max(first.shape[:-1].numel(), 1)
