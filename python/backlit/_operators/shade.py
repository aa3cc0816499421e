"""From a mesh to an image in one call."""

from collections.abc import Sequence
from typing import Generic, Literal

from typing_extensions import NamedTuple

from backlit._core import ArgumentError
from backlit._operators import A
from backlit._operators.mesh import MeshFunctions, image_size
from backlit._operators.texture import Filter, Mips, TextureFunctions


class MeshImage(NamedTuple, Generic[A]):
    """All three are zero where nothing is."""

    #: [N, H, W, C], antialiased, and so premultiplied by the mask.
    color: A
    #: [N, H, W]: the antialiased coverage.
    mask: A
    #: [N, H, W]: z / w at the pixel's centre.
    depth: A


class ShadeFunctions(MeshFunctions[A], TextureFunctions[A]):
    def render_mesh(
        self,
        positions: A,
        triangles: A,
        resolution: Sequence[int],
        *,
        colors: A | None = None,
        uv: A | None = None,
        texels: A | None = None,
        uv_triangles: A | None = None,
        mips: Mips[A] | Sequence[A] | None = None,
        filter: Filter = "auto",
        boundary: Literal["wrap", "clamp", "zero"] = "wrap",
        ranges: A | None = None,
        topology: A | None = None,
        cull_back_faces: bool = False,
        y_down: bool = False,
    ) -> MeshImage[A]:
        """`rasterize`, `interpolate`, `texture` and `antialias`, without the images between them.

        Values and gradients are those of that chain. Give either `colors`, or `uv` and `texels`.

        Args:
            positions: [N, V, 4] in clip space, or [V, 4] for one image or for all of `ranges`.
            triangles: [T, 3].
            resolution: (H, W).
            colors: [V, C], [1, V, C] or [N, V, C].
            uv: [U, 2], [1, U, 2] or [N, U, 2].
            texels: [M, Ht, Wt, C], where M is 1 or N.
            uv_triangles: [T, 3] rows of `uv`, if they are not those of `positions`.
            mips: As for `texture`.
            filter: As for `texture`; "auto" is "linear-mipmap-linear".
            boundary: As for `texture`.
            topology: `build_topology(triangles)`, to save building it on every call.
            ranges: As for `rasterize`. So are `cull_back_faces` and `y_down`.
        """
        material = {"colors": colors, "uv": uv, "texels": texels, "uv_triangles": uv_triangles}
        given = [name for name, array in material.items() if array is not None]
        if given not in (["colors"], ["uv", "texels"], ["uv", "texels", "uv_triangles"]):
            raise ArgumentError(
                f"render_mesh: give either `colors`, or `uv` and `texels`; but it was given {given}"
            )

        geometry = {
            "positions": positions,
            "triangles": triangles,
            "ranges": self.beside(ranges, positions),
        }
        drawing = image_size(resolution) | self._culling(positions, cull_back_faces, y_down)
        raster = self.apply("rasterize", geometry, drawing, ("depth", "triangle_id"))

        material["mips"], options = self._filtering(
            texels, mips, filter, boundary, None, texels is not None
        )
        picture = self._picture(
            positions, triangles, raster["triangle_id"], raster["depth"], topology
        )
        shaded = self.apply("shade", picture | material, options, ("coverage",))
        return MeshImage(shaded["color"], shaded["coverage"], raster["depth"])
