"""What `render` draws of a mesh on request, beside its colour."""

from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor

import backlit.torch as ops
from backlit._core import ArgumentError
from backlit.scene.batch import Drawn
from backlit.scene.camera import Camera
from backlit.scene.shading import Shader, at_corners
from backlit.scene.tiling import through_lens

Output = Literal["normals", "positions", "uv", "features", "ids"]

# An id goes through a lens as two digits in this base, which float32 holds exactly.
_BASE = 2**16


class Attributes:
    """The outputs that are blended as colour is, side by side in one picture."""

    def __init__(self, drawn: Drawn, names: Sequence[Output]) -> None:
        mesh = drawn.mesh
        known = {
            "positions": (mesh.vertices, mesh.triangles),
            "uv": (mesh.uv, mesh._uv_rows),
            "features": (mesh.features, mesh.triangles),
        }
        self._normals = drawn.corner_normals if "normals" in names else None
        self._indexed: list[tuple[Tensor, Tensor]] = []
        #: The channels of each, in their order.
        self.widths = {"normals": 3} if "normals" in names else {}
        for name in dict.fromkeys(names):
            if name not in get_args(Output):
                raise ArgumentError(
                    f"render: `outputs` must be of {get_args(Output)}, not {name!r}"
                )
            if name in known:
                values, rows = known[name]
                if values is None:
                    raise ArgumentError(f"render: `outputs` has {name!r}, but the mesh has none")
                self._indexed.append((values, rows))
                self.widths[name] = values.shape[1]

    def corner_values(self) -> list[Tensor]:
        """As `Shader.corner_values` takes them."""
        values = [at_corners(*each) for each in self._indexed]
        return values if self._normals is None else [self._normals, *values]

    def __call__(self, shader: Shader, raster: "ops.Raster", positions: Tensor) -> list[Tensor]:
        images = [ops.interpolate(values, raster, rows) for values, rows in self._indexed]
        if self._normals is None:
            return images
        return [shader.normals(raster, positions, self._normals), *images]


def draw_ids(drawn: Drawn, camera: Camera) -> dict[str, Tensor]:
    """The nearest triangle at each pixel's centre, and its material, counted in its own mesh."""
    mesh = drawn.mesh

    def nearest(linear: Camera) -> Tensor:
        positions, size = drawn.project(linear)[0].detach(), (linear.height, linear.width)
        return ops.rasterize(positions, mesh.triangles, size, ranges=drawn.ranges).triangle_id

    def digits(linear: Camera) -> Tensor:
        numbers = nearest(linear) + 1
        return torch.stack([numbers // _BASE, numbers % _BASE], -1).to(mesh.vertices.dtype)

    if camera.is_linear:
        ids = nearest(camera)
    else:
        high, low = through_lens(digits, camera.detach(), "nearest").int().unbind(-1)
        ids = high * _BASE + low - 1
    own = [m.triangles[:, 0] * 0 if m.material_ids is None else m.material_ids for m in drawn.parts]
    materials = torch.cat([ids.new_full((1,), -1), *own])[ids + 1].int()
    if drawn.ranges is not None:
        ids = (ids - drawn.ranges[:, :1, None]).clamp(min=-1).int()
    return {"triangle_id": ids, "material_id": materials}
