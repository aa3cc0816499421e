"""From a grid of values to a mesh."""

from collections.abc import Sequence
from typing import Any, Generic

from typing_extensions import NamedTuple

from backlit._core import ArgumentError
from backlit._operators import A, FrontEnd


class Isosurface(NamedTuple, Generic[A]):
    """A closed, manifold mesh."""

    #: [V, 3], in the grid's coordinates.
    vertices: A
    #: int32 [T, 3], anticlockwise seen from outside. Rows 2q and 2q + 1 are (a, b, c) and (a, c,
    #: d).
    triangles: A
    #: int32 [2]: how many vertices and triangles the surface has, whatever the capacity.
    counts: A


class IsosurfaceFunctions(FrontEnd[A]):
    def isosurface(
        self,
        values: A,
        level: float = 0.0,
        *,
        offsets: A | None = None,
        capacity: tuple[int, int] | None = None,
    ) -> Isosurface[A]:
        """The surface round the nodes whose values are below `level`, by dual marching cubes.

        `values` and `offsets` get gradients. NaN is outside, and so is everything beyond the grid,
        at whose sides a solid is capped. If nothing is inside, the mesh is empty.

        Args:
            values: [X, Y, Z]. Node [i, j, k] is at (i, j, k).
            offsets: [X, Y, Z, 3], which move the nodes. Below ½, they keep the nodes in order.
            capacity: The rows of `vertices` and of `triangles`. Spare rows are zero, and draw
                nothing. If the surface needs more, all vertices are NaN. Without a capacity the
                call waits for the device to count, and so cannot be compiled or captured.
        """
        if capacity is not None and not (isinstance(capacity, Sequence) and len(capacity) == 2):
            raise ArgumentError(
                f"isosurface: `capacity` must be (vertices, triangles), but is {capacity}"
            )
        found = self.apply("index_isosurface", {"values": values}, {"level": level})
        sizes = _read(found["counts"]) if capacity is None else capacity
        inputs = {"values": values, "offsets": offsets, "index": found["index"]}
        options = {"level": level, "vertex_capacity": sizes[0], "triangle_capacity": sizes[1]}
        mesh = self.apply("isosurface", inputs, options)
        return Isosurface(mesh["vertices"], mesh["triangles"], found["counts"])


def _read(counts: Any) -> list[int]:
    try:
        return [int(count) for count in counts.tolist()]
    except TypeError as error:  # JAX is tracing.
        raise ArgumentError("isosurface: needs a `capacity` to be compiled or mapped") from error
