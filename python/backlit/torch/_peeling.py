"""The mesh operators that only `backlit.render` uses, round depth peeling."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from backlit._operators.mesh import Raster, image_size
from backlit.torch._autograd import apply


def weld(vertices: Tensor, triangles: Tensor) -> Tensor:
    """Triangles [T, 3] that name the first vertex at each position; -1s if they cannot be drawn."""
    return apply("weld", {"vertices": vertices, "triangles": triangles}, {})["welded"]


def find_sides(raster: Raster, positions: Tensor, triangles: Tensor, normals: Tensor) -> Tensor:
    """[N, H, W, 1]: -1 where an upright picture shows a surface's back, and else 1."""
    mesh = {"positions": positions, "triangles": triangles}
    shown = {"triangle_id": raster.triangle_id, "normals": normals}
    return apply("find_sides", mesh | shown, {})["sides"]


@dataclass(frozen=True)
class Boundaries:
    """The silhouettes, intersections and creases of one layer."""

    _arrays: dict[str, Tensor]

    def blend(self, picture: Tensor) -> Tensor:
        """Antialiases the picture [N, H, W, C] of this layer over all that lies behind it."""
        return apply("antialias", self._arrays | {"color": picture}, {})["blended"]

    def shade(self, shader: Callable[[Raster], Tensor], raster: Raster) -> Tensor:
        """`shader(raster)`, with a gradient for the movement of the creases in it."""
        barycentrics = self._with_creases(raster.barycentrics, "barycentrics")
        color = shader(raster._replace(barycentrics=barycentrics))
        return self._with_creases(color, "color")

    def _with_creases(self, image: Tensor, kind: str) -> Tensor:
        return apply("track_creases", self._arrays | {"image": image}, {"kind": kind})["copy"]


def peel(
    positions: Tensor,
    triangles: Tensor,
    resolution: Sequence[int],
    *,
    ranges: Tensor | None,
    derivatives: bool,
    first_only: bool,
    topology: Tensor | None,
    corner_values: Tensor | None,
) -> Iterator[tuple[Raster, Boundaries | None]]:
    """Layers from front to back, without end. Surfaces at one depth come in a layer each."""
    geometry = {"positions": positions, "triangles": triangles}
    options = image_size(resolution) | {"keep_ties": True}
    fields = Raster._fields if derivatives else Raster._fields[:-1]
    wanted = fields if first_only else (*fields, "layer")
    behind = in_front = None
    while True:
        outputs = apply(
            "rasterize", geometry | {"ranges": ranges, "behind": behind}, options, wanted
        )
        raster, behind = Raster(*[outputs[field] for field in fields]), outputs.get("layer")
        if topology is None:
            yield raster, None
            continue
        picture = geometry | {
            "raster.triangle_id": raster.triangle_id,
            "raster.depth": raster.depth,
        }
        more = {"topology": topology, "in_front": in_front, "corner_values": corner_values}
        in_front = apply("find_boundaries", picture | more, {})["boundaries"]
        yield raster, Boundaries(picture | {"boundaries": in_front})
