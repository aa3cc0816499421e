"""What a mesh hides from points on its own surface. Every triangle counts as opaque."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

import backlit.torch as ops
from backlit.scene.geometry import face_normals
from backlit.scene.mesh import Mesh
from backlit.scene.textures import face_attributes

# A ray starts off its triangle by this share of the triangle's greatest coordinate, which is well
# beyond the rounding of a point on it.
_LIFT = 2.0**-16
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class Occluder:
    """A mesh, ready for rays. No result has a gradient."""

    def __init__(self, mesh: Mesh) -> None:
        self._vertices, self._triangles = mesh.vertices.detach(), mesh.triangles
        self._bvh = ops.build_bvh(ops.triangle_bounds(self._vertices, self._triangles))

    def lamp_visibility(self, points: Tensor, lamps: Tensor) -> Tensor:
        """[..., L]: 1 where points [..., 3] see homogeneous lamps [L, 4], and else 0."""
        seen = []
        for lamp in lamps.detach():
            ways = lamp[:3] - lamp[3] * points
            seen.append(self._is_clear(points, ways, (1 / lamp[3].abs()).expand(points.shape[:-1])))
        return torch.stack(seen, -1)

    def ambient_occlusion(
        self, points: Tensor, normals: Tensor, rays: int, distance: float = math.inf
    ) -> Tensor:
        """[...]: the share of the sky, weighted by the cosine, that points [..., 3] see.

        Args:
            normals: [..., 3], of unit length.
            distance: what is further away hides nothing.
        """
        normals = normals.detach()
        helper = normals.new_tensor([0.36, 0.48, 0.8])
        across = normalize(normals.cross(helper.expand_as(normals), -1), dim=-1)
        along = normals.cross(across, -1)
        # Each point turns the spiral by an angle of its own, which trades bands for fine noise.
        turns = points.new_ones(points.shape[:-1]).flatten().cumsum(0, dtype=torch.int64)
        turns = (turns % 987 * _GOLDEN_ANGLE).to(points).view(*points.shape[:-1], 1)
        total = torch.zeros_like(points[..., 0])
        for ray in range(rays):
            share, angles = (ray + 0.5) / rays, turns + ray * _GOLDEN_ANGLE
            sideways = angles.cos() * across + angles.sin() * along
            ways = math.sqrt(share) * sideways + math.sqrt(1 - share) * normals
            total += self._is_clear(points, ways, distance)
        return total / rays

    def _is_clear(self, points: Tensor, ways: Tensor, tmax: Tensor | float) -> Tensor:
        mesh = self._vertices, self._triangles
        hits = ops.trace_triangles(*mesh, points, ways, tmax=tmax, any_hit=True, bvh=self._bvh)
        return (~hits.mask).to(points)


def lifted_points(mesh: Mesh, raster: "ops.Raster", normals: Tensor) -> Tensor:
    """[N, H, W, 3]: the surface in each pixel, lifted clear of itself on the side of `normals`.

    An empty pixel's is NaN, so that its rays cost nothing.
    """
    vertices, triangles = mesh.vertices.detach(), mesh.drawn_triangles
    sizes = vertices.abs().amax(-1)[triangles].amax(-1, keepdim=True)
    lifts = face_attributes(_LIFT * sizes * face_normals(vertices, triangles), raster)
    lifts = lifts * (lifts * normals).sum(-1, keepdim=True).sign()
    points = ops.interpolate(vertices, raster, triangles) + lifts
    return points.detach().where(raster.mask[..., None], torch.nan)
