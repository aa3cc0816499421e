"""Rays against triangles."""

import math
from numbers import Real
from typing import Any, Generic

from typing_extensions import NamedTuple

from backlit._operators import A, FrontEnd
from backlit._operators.bvh import Bvh


class TriangleHits(NamedTuple, Generic[A]):
    """Where rays meet a mesh. Real values are zero for a ray that misses.

    For rays [N, H, W], `interpolate` takes it as a raster.
    """

    #: int32 [...]: a row of `triangles`, or -1.
    triangle_id: A
    #: [..., 2]: the weights of the first and second vertex.
    barycentrics: A
    #: [...], in lengths of the ray's direction.
    distance: A
    #: bool [...]: whether the ray hits.
    mask: A


class RayFunctions(FrontEnd[A]):
    def triangle_bounds(self, vertices: A, triangles: A) -> A:
        """The boxes [T, 2, 3] round triangles [T, 3] of vertices [V, 3], for `build_bvh`.

        They have no gradients.
        """
        mesh = {"vertices": vertices, "triangles": triangles}
        return self.apply("triangle_bounds", mesh, {})["bounds"]

    def trace_triangles(
        self,
        vertices: A,
        triangles: A,
        origins: A,
        directions: A,
        *,
        tmin: float | A = 0.0,
        tmax: float | A = math.inf,
        any_hit: bool = False,
        bvh: Bvh[A] | None = None,
    ) -> TriangleHits[A]:
        """Finds the closest triangle along each ray, from either side. None slips between two.

        The distance and the barycentrics carry gradients to the vertices and the rays. Which
        triangle a ray hits, and whether it does, has none.

        Args:
            vertices: [V, 3].
            triangles: [T, 3]. One with a bad index or a vertex that is not finite is never hit.
            origins: [..., 3].
            directions: [..., 3], of any length. A ray that is zero or not finite misses.
            tmin: A number or [...]: the least distance that counts. `tmax` is the greatest.
            any_hit: Stop at the first hit that is found, which is quicker, as for shadows.
            bvh: `build_bvh(triangle_bounds(vertices, triangles))`, to save building it again.
        """
        inputs: dict[str, Any] = {
            "vertices": vertices,
            "triangles": triangles,
            "origins": origins,
            "directions": directions,
            "bvh": None if bvh is None else bvh.nodes,
        }
        options: dict[str, Any] = {"any_hit": any_hit}
        for name, limit in (("tmin", tmin), ("tmax", tmax)):
            if isinstance(limit, Real):
                options[name] = float(limit)
            else:
                inputs[name] = limit
        hits = self.apply("trace_triangles", inputs, options)
        return TriangleHits(**hits, mask=hits["triangle_id"] >= 0)
