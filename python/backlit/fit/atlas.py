"""Textures that stay free of seams while they are optimised.

An atlas has fewer colours, its samples, than texels. Texels that must agree, across a seam or in
the padding round a chart, are copies of one sample.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

import backlit.torch as ops
from backlit.fit.remesh import triangles_of

#: The texels beyond a chart's edge that repeat it, where no other chart is nearer.
_PADDING = 12


class Atlas(ABC):
    #: The number of distinct colours.
    sample_count: int
    #: As a `Mesh` takes them.
    triangles: Tensor
    uv: Tensor
    uv_triangles: Tensor
    #: [H, W]: the sample that each texel shows.
    _samples: Tensor

    @staticmethod
    def restored(state: Mapping[str, Tensor], side: int) -> "Atlas":
        if "quads" in state:
            return TileAtlas(state["quads"], side)
        height, width = state["resolution"].tolist()
        return ChartAtlas(state["triangles"], state["uv"], state["uv_triangles"], (height, width))

    def texture(self, colors: Tensor) -> Tensor:
        """The picture [H, W, C] of the samples' colours [S, C]."""
        return colors.index_select(0, self._samples.flatten()).view(*self._samples.shape, -1)

    @abstractmethod
    def variation(self, texture: Tensor) -> Tensor:
        """The mean absolute difference between texels that are neighbours on the surface."""

    @abstractmethod
    def state(self) -> dict[str, Tensor]: ...


class TileAtlas(Atlas):
    """For any mesh of quads [Q, 4], with no unwrapping: each quad has a tile of `side`² texels.

    A tile's outermost texels lie on the quad's edges, and are shared with its neighbours as in mesh
    colours (Yuksel et al. 2010). Bilinear lookups agree across every edge and never leave their
    tile.
    """

    def __init__(self, quads: Tensor, side: int) -> None:
        self.quads, self.side, self.triangles = quads, side, triangles_of(quads)
        samples = _number_samples(quads, side)
        self.sample_count = int(samples.max()) + 1

        columns = math.ceil(math.sqrt(len(quads)))
        rows = math.ceil(len(quads) / columns)
        samples = pad(samples, (0, 0, 0, 0, 0, rows * columns - len(quads)))
        samples = samples.view(rows, columns, side, side).transpose(1, 2)
        self._samples = samples.reshape(rows * side, columns * side)

        tiles = torch.arange(len(quads), device=quads.device)
        origins = torch.stack([tiles % columns, tiles // columns], -1) * side + 0.5
        corners = origins[:, None] + origins.new_tensor([[0, 0], [1, 0], [1, 1], [0, 1]]) * (
            side - 1
        )
        self.uv = corners.flatten(0, 1) / origins.new_tensor([columns * side, rows * side])
        self.uv_triangles = triangles_of(4 * tiles[:, None] + torch.arange(4, device=quads.device))

    def variation(self, texture: Tensor) -> Tensor:
        tiles = texture.view(len(texture) // self.side, self.side, -1, self.side, texture.shape[2])
        return (tiles.diff(dim=1).abs().mean() + tiles.diff(dim=3).abs().mean()) / 2

    def state(self) -> dict[str, Tensor]:
        return {"quads": self.quads}


class ChartAtlas(Atlas):
    """For an unwrapped mesh: a sample for each texel that a chart touches, repeated outwards."""

    def __init__(
        self, triangles: Tensor, uv: Tensor, uv_triangles: Tensor, resolution: tuple[int, int]
    ) -> None:
        self.triangles, self.uv, self.uv_triangles = triangles, uv, uv_triangles
        self._touched = touched = _touched_texels(uv, uv_triangles, resolution)
        count = int(touched.sum())
        # Sample 0 is for what lies beyond all padding.
        samples = uv.new_zeros(1, *resolution, dtype=torch.float64)
        samples[0, touched] = torch.arange(1, count + 1).to(samples)
        for _ in range(_PADDING):
            samples = samples.where(samples > 0, max_pool2d(samples, 3, 1, 1))
        self.sample_count, self._samples = count + 1, samples[0].long()

        pairs = touched[1:] & touched[:-1], touched[:, 1:] & touched[:, :-1]
        self._pair_weights = [(each / (6 * each.sum().clamp(min=1)))[..., None] for each in pairs]

    def variation(self, texture: Tensor) -> Tensor:
        down, across = (
            (texture.diff(dim=axis).abs() * weights).sum()
            for axis, weights in enumerate(self._pair_weights)
        )
        return down + across

    def state(self) -> dict[str, Tensor]:
        layout = {"uv": self.uv, "uv_triangles": self.uv_triangles}
        return {
            "triangles": self.triangles,
            "resolution": torch.tensor(self._samples.shape),
            **layout,
        }


def _touched_texels(uv: Tensor, uv_triangles: Tensor, resolution: tuple[int, int]) -> Tensor:
    """[H, W]: those whose centres a triangle covers, and those that an edge runs through."""
    positions = pad(pad(2 * uv - 1, (0, 1)), (0, 1), value=1.0)
    touched = ops.rasterize(positions[None], uv_triangles, resolution).mask[0]
    starts = (uv * uv.new_tensor(resolution[::-1]))[uv_triangles]
    starts, ways = starts.flatten(0, 1), (starts.roll(-1, 1) - starts).flatten(0, 1)
    counts = (2 * ways.norm(dim=-1)).long() + 1
    edges = torch.arange(len(counts), device=uv.device).repeat_interleave(counts)
    places = torch.arange(len(edges), device=uv.device) - torch.searchsorted(edges, edges)
    x, y = (starts[edges] + (places / counts[edges])[:, None] * ways[edges]).long().unbind(1)
    touched[y, x] = True
    return touched


def _number_samples(quads: Tensor, side: int) -> Tensor:
    """[Q, side, side]. Samples are numbered by vertex, then edge by edge, then quad by quad."""
    inner, vertex_count = side - 2, int(quads.max()) + 1
    starts, ends = quads, quads.roll(-1, 1)
    keys = torch.minimum(starts, ends) * vertex_count + torch.maximum(starts, ends)
    distinct, edges = keys.unique(return_inverse=True)
    steps = torch.arange(inner, device=quads.device)
    along = torch.where((starts < ends)[..., None], steps, steps.flip(0))
    borders = torch.cat([starts[..., None], vertex_count + edges[..., None] * inner + along], -1)

    samples = quads.new_empty(len(quads), side, side)
    insides = torch.arange(len(quads) * inner**2, device=quads.device).view(
        len(quads), inner, inner
    )
    samples[:, 1:-1, 1:-1] = vertex_count + len(distinct) * inner + insides
    for border in borders.unbind(1):  # A quarter turn brings each edge in turn to the top.
        samples[:, 0, :-1] = border
        samples = samples.rot90(1, (1, 2))
    return samples
