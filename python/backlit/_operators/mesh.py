"""The functions on triangle meshes: `rasterize`, `interpolate` and `antialias`."""

from collections.abc import Sequence
from typing import Any, Generic, Literal, overload

from typing_extensions import NamedTuple

from backlit._core import ArgumentError
from backlit._operators import A, FrontEnd, Several

#: `torch.library.opcheck` sums an op's outputs into the first, so that one is real.
_FIELDS = ("barycentrics", "depth", "triangle_id", "mask")

_MAX_BUFFERS = 8
_ATTRIBUTES, _VALUES, _SLOPES = (
    tuple(f"{name}.{i}" for i in range(_MAX_BUFFERS)) for name in ("attributes", "values", "slopes")
)


class Raster(NamedTuple, Generic[A]):
    """What `rasterize` finds at each pixel. Real values are zero where nothing is."""

    #: int32 [N, H, W]: a row of `triangles`, or -1.
    triangle_id: A
    #: [N, H, W, 2]: (u, v), the perspective-correct weights of the first and second vertex.
    barycentrics: A
    #: [N, H, W]: z / w, from -1 at the near plane to 1 at the far one.
    depth: A
    #: bool [N, H, W]: whether a triangle covers the pixel's centre.
    mask: A
    #: [N, H, W, 4]: (du/dX, du/dY, dv/dX, dv/dY) per pixel, if they were asked for.
    derivatives: A | None = None


class MeshFunctions(FrontEnd[A]):
    def rasterize(
        self,
        positions: A,
        triangles: A,
        resolution: Sequence[int],
        *,
        ranges: A | None = None,
        cull_back_faces: bool = False,
        y_down: bool = False,
        derivatives: bool = False,
    ) -> Raster[A]:
        """Finds the nearest triangle at each pixel's centre. Row 0 is at y / w = -1.

        The barycentrics, the depth and the derivatives carry gradients to `positions`. Which
        triangle a pixel gets does not: that is the job of `antialias`.

        Args:
            positions: [N, V, 4] in clip space, or [V, 4] for one image or for all of `ranges`.
            triangles: [T, 3], int32 or int64. Those with a bad index or a position that is not
                finite are not drawn.
            resolution: (H, W).
            ranges: [N, 2] integers. Image n shows `ranges[n, 1]` triangles from `ranges[n, 0]` on.
            cull_back_faces: Leave out triangles that run clockwise when x points right and y up.
            y_down: Cull as if y pointed down. The result of `Camera.clip_positions`, and any view
                of it, implies this; a copy does not.
            derivatives: Also give the barycentrics' pixel derivatives, which mipmapping needs.
        """
        return self.rasterize_layers(
            positions,
            triangles,
            resolution,
            1,
            ranges=ranges,
            cull_back_faces=cull_back_faces,
            y_down=y_down,
            derivatives=derivatives,
        )[0]

    def rasterize_layers(
        self,
        positions: A,
        triangles: A,
        resolution: Sequence[int],
        layers: int,
        *,
        ranges: A | None = None,
        cull_back_faces: bool = False,
        y_down: bool = False,
        derivatives: bool = False,
    ) -> list[Raster[A]]:
        """Peels off `layers` surfaces, nearest first. The other arguments are those of `rasterize`.

        Each layer lies strictly behind the one before, so of several surfaces at one depth only one
        appears.
        """
        if layers < 1:
            raise ArgumentError(f"rasterize_layers: `layers` must be at least 1, but is {layers}")
        inputs = {
            "positions": positions,
            "triangles": triangles,
            "ranges": self.beside(ranges, positions),
        }
        options = image_size(resolution) | self._culling(positions, cull_back_faces, y_down)
        fields = (*_FIELDS, "derivatives") if derivatives else _FIELDS

        rasters = []
        for layer in range(layers):
            outputs = self.apply(
                "rasterize", inputs, options, (*fields, "layer") if layer + 1 < layers else fields
            )
            rasters.append(Raster(**{name: outputs[name] for name in fields}))
            inputs["behind"] = outputs.get("layer")
        return rasters

    @overload
    def interpolate(
        self, attributes: A, raster: Raster[A], triangles: A, *, derivatives: Literal[False] = False
    ) -> A: ...
    @overload
    def interpolate(
        self, attributes: A, raster: Raster[A], triangles: A, *, derivatives: Literal[True]
    ) -> tuple[A, A]: ...
    @overload
    def interpolate(
        self,
        attributes: Several[A],
        raster: Raster[A],
        triangles: A,
        *,
        derivatives: Literal[False] = False,
    ) -> list[A]: ...
    @overload
    def interpolate(
        self, attributes: Several[A], raster: Raster[A], triangles: A, *, derivatives: Literal[True]
    ) -> list[tuple[A, A]]: ...
    def interpolate(
        self,
        attributes: A | Several[A],
        raster: Raster[A],
        triangles: A,
        *,
        derivatives: bool = False,
    ) -> object:
        """Blends vertex attributes into an image [N, H, W, C], which is zero where nothing is.

        Gradients go to the attributes, and through the raster to the positions.

        Args:
            attributes: [V, C], [1, V, C] or [N, V, C]; beside a float32 raster they may have 16
                bits. A list of them shares one lookup, and gives a list of results.
            raster: From `rasterize`, as it is or edited.
            triangles: [T, 3] rows of `attributes`. They may differ from the indices that were
                rasterized, as those of texture coordinates do, as long as the rows correspond.
            derivatives: Return (image, [N, H, W, 2 C]), the latter with (d/dX, d/dY) of each
                channel.
        """
        _check_raster("interpolate", raster)
        if derivatives and raster.derivatives is None:
            raise ArgumentError(
                "interpolate: `derivatives` needs a raster made with derivatives=True, "
                "but `raster.derivatives` is None"
            )
        lookup = {
            "raster.triangle_id": raster.triangle_id,
            "raster.barycentrics": raster.barycentrics,
            "raster.derivatives": raster.derivatives if derivatives else None,
            "triangles": triangles,
        }

        buffers = attributes if isinstance(attributes, (list, tuple)) else [attributes]
        results: list[Any] = []
        for first in range(0, len(buffers), _MAX_BUFFERS):
            batch = buffers[first : first + _MAX_BUFFERS]
            inputs = lookup | {_ATTRIBUTES[i]: buffer for i, buffer in enumerate(batch)}
            values, slopes = _VALUES[: len(batch)], _SLOPES[: len(batch) if derivatives else 0]
            outputs = self.apply("interpolate", inputs, {}, values + slopes)
            for i, name in enumerate(values):
                results.append(
                    (outputs[name], outputs[slopes[i]]) if derivatives else outputs[name]
                )
        return results if isinstance(attributes, (list, tuple)) else results[0]

    def build_topology(self, triangles: A, vertices: A | None = None) -> A:
        """What lies across each edge of `triangles` [T, 3], for `antialias` to reuse.

        The result is opaque. Triangles are neighbours if they share two indices or, given
        `vertices` [V, C], two positions: an unwelded mesh needs that.
        """
        name = "build_topology" if vertices is None else "build_welded_topology"
        return self.apply(name, {"vertices": vertices, "triangles": triangles}, {})["topology"]

    @overload
    def antialias(
        self,
        color: A,
        raster: Raster[A],
        positions: A,
        triangles: A,
        *,
        topology: A | None = None,
    ) -> A: ...
    @overload
    def antialias(
        self,
        color: Several[A],
        raster: Raster[A],
        positions: A,
        triangles: A,
        *,
        topology: A | None = None,
    ) -> list[A]: ...
    def antialias(
        self,
        color: A | Several[A],
        raster: Raster[A],
        positions: A,
        triangles: A,
        *,
        topology: A | None = None,
    ) -> object:
        """Blends pixels across silhouettes and intersections, so that visibility has a gradient.

        Gradients go to `color` and `positions`.

        Args:
            color: [N, H, W, C]. A list of images shares one search for the edges, and gives a list.
            raster: From `rasterize`, or one of `rasterize_layers`.
            positions: [N, V, 4] or [V, 4], as they were rasterized.
            triangles: [T, 3], as they were rasterized.
            topology: `build_topology(triangles)`, to save building it on every call.
        """
        _check_raster("antialias", raster)
        picture = self._picture(positions, triangles, raster.triangle_id, raster.depth, topology)
        if not isinstance(color, (list, tuple)):
            return self.apply("antialias", picture | {"color": color}, {})["blended"]
        return [self.apply("antialias", picture | {"color": each}, {})["blended"] for each in color]

    def _culling(self, positions: A, cull_back_faces: bool, y_down: bool) -> dict[str, bool]:
        """The options of `rasterize` that say which triangles to leave out."""
        if not cull_back_faces:
            return {}
        return {"cull_back_faces": True, "y_down": bool(y_down) or self.is_upright(positions)}

    def _picture(
        self, positions: A, triangles: A, triangle_id: A, depth: A, topology: A | None
    ) -> dict[str, A]:
        """A mesh and its raster, with all else that antialiasing needs to know of them."""
        picture = {
            "positions": positions,
            "triangles": triangles,
            "raster.triangle_id": triangle_id,
            "raster.depth": depth,
        }
        if topology is None:
            topology = self.build_topology(triangles)
        return picture | self.apply("find_boundaries", picture | {"topology": topology}, {})


def image_size(resolution: Sequence[int]) -> dict[str, Any]:
    """The options of `rasterize` for this resolution."""
    if not hasattr(resolution, "__len__") or len(resolution) != 2:
        raise ArgumentError(f"rasterize: `resolution` must be (height, width), but is {resolution}")
    height, width = [
        s if isinstance(s, int) or not hasattr(s, "item") else s.item() for s in resolution
    ]
    if not (1 <= height <= 65536 and 1 <= width <= 65536) or height % 1 != 0 or width % 1 != 0:
        raise ArgumentError(
            f"rasterize: `resolution` must be whole numbers from 1 to 65536, but is {resolution}"
        )
    return {
        "height": int(height) if isinstance(height, float) else height,
        "width": int(width) if isinstance(width, float) else width,
    }


def _check_raster(operation: str, raster: object) -> None:
    if not hasattr(raster, "triangle_id"):
        kind = type(raster).__name__
        raise TypeError(f"{operation}: `raster` must be a Raster, but is a {kind}")
