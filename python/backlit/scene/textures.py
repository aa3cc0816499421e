"""Texture lookups for a mesh with any number of materials."""

from collections.abc import Sequence

import torch
from torch import Tensor

import backlit.torch as ops
from backlit.scene.batch import Drawn
from backlit.scene.material import Material
from backlit.scene.mesh import with_opacity


def face_attributes(attributes: Tensor, raster: "ops.Raster") -> Tensor:
    """Attributes [T, ...] of the triangle in each pixel, [N, H, W, ...]; zero where it is empty."""
    table = torch.cat([attributes.new_zeros(1, *attributes.shape[1:]), attributes])
    ids = raster.triangle_id
    return table.index_select(0, ids.flatten() + 1).view(*ids.shape, *table.shape[1:])


class _Sampler:
    def __init__(self, texels: Tensor, material: Material, channels: int) -> None:
        """`texels` is [1 or N, H, W, C]. With four `channels`, opacity is 1 by default."""
        self.texels, self._material, self._channels = texels, material, channels
        self._mips: ops.Mips | None = None  # Built when first needed.

    def __call__(self, uv: Tensor, footprint: Tensor | None = None) -> Tensor:
        boundary = self._material.boundary
        if footprint is None or not self._material.mipmaps:
            color = ops.texture(self.texels, uv, boundary=boundary)
        else:
            self._mips = self._mips or ops.build_mips(self.texels)
            color = ops.texture(self.texels, uv, footprint, mips=self._mips, boundary=boundary)
        return with_opacity(color) if self._channels == 4 else color


class Textures:
    """A texture or None for each of a mesh's materials. Each pixel costs one lookup."""

    def __init__(self, drawn: Drawn, textures: Sequence[Tensor | None], channels: int = 4) -> None:
        self._mesh = mesh = drawn.mesh
        self._channels = channels
        self._samplers: list[_Sampler] = []
        self._numbers = None
        present = [each for each in textures if each is not None]
        if len(present) == len(textures) > 1 and drawn.has_a_material_each:
            pairs = zip(present, mesh.materials, strict=True)
            if len({(t.shape, t.dtype, m.boundary, m.mipmaps) for t, m in pairs}) == 1:
                self._samplers.append(_Sampler(torch.stack(present), mesh.materials[0], channels))
                return

        # Materials that read the same texels in the same way share a number; 0 is no texture.
        numbers: dict[tuple[int, str, bool], int] = {}
        by_material = []
        for texels, material in zip(textures, mesh.materials, strict=True):
            key = id(texels), material.boundary, material.mipmaps
            if texels is not None and key not in numbers:
                self._samplers.append(_Sampler(texels[None], material, channels))
                numbers[key] = len(self._samplers)
            by_material.append(numbers.get(key, 0))
        if len(set(by_material)) > 1:
            self._numbers = mesh._by_triangle(mesh.triangles.new_tensor(by_material))

    def __bool__(self) -> bool:
        return bool(self._samplers)

    def __call__(self, raster: "ops.Raster") -> Tensor:
        """[N, H, W, channels]; ones where there is no texture."""
        uv, rows = self._mesh.uv, self._mesh._uv_rows
        assert uv is not None
        queries: Sequence[Tensor]
        if raster.derivatives is None:
            queries = [ops.interpolate(uv, raster, rows)]
        else:
            queries = ops.interpolate(uv, raster, rows, derivatives=True)

        if self._numbers is None:
            return self._samplers[0](*queries)
        numbers = face_attributes(self._numbers, raster)
        if len(self._samplers) == 1:
            return self._samplers[0](*queries).where(numbers[..., None] > 0, 1)
        return self._sorted_lookups(numbers.flatten(), queries).view(*numbers.shape, -1)

    def _sorted_lookups(self, numbers: Tensor, queries: Sequence[Tensor]) -> Tensor:
        """Sorts the pixels by texture, and gives each its own run. This waits for the device."""
        order = numbers.argsort(stable=True)
        untextured, *counts = numbers.bincount(minlength=1 + len(self._samplers)).tolist()
        order = order[untextured:]
        runs = [each.flatten(0, 2).index_select(0, order).split(counts) for each in queries]
        colors = [queries[0].new_ones(0, self._channels)]
        for sampler, count, *run in zip(self._samplers, counts, *runs, strict=True):
            # A texture that is out of sight still has a gradient, of zero.
            if count or sampler.texels.requires_grad:
                colors.append(sampler(*(each[None, None] for each in run))[0, 0])
        return (
            queries[0]
            .new_ones(len(numbers), self._channels)
            .index_copy(0, order, torch.cat(colors))
        )
