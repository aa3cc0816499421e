"""A seamless texture for any mesh of quads, with no unwrapping.

Each quad has a square tile of texels, whose outermost ones lie on its edges. Those texels are
copies of one sample that the neighbouring quads share, as in mesh colours (Yuksel et al. 2010), so
bilinear lookups agree across every edge and never leave their tile.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from backlit.fit.remesh import triangles_of


class Atlas:
    """The layout for quads [Q, 4] with `side` texels along each edge, its ends included.

    Attributes:
        sample_count: the number of distinct colours.
        uv, uv_triangles: as a `Mesh` takes them, for `triangles_of(quads)`.
    """

    def __init__(self, quads: Tensor, side: int) -> None:
        samples = _number_samples(quads, side)
        self.sample_count = int(samples.max()) + 1

        columns = math.ceil(math.sqrt(len(quads)))
        rows = math.ceil(len(quads) / columns)
        samples = pad(samples, (0, 0, 0, 0, 0, rows * columns - len(quads)))
        self._samples = samples.view(rows, columns, side, side).transpose(1, 2).contiguous()

        tiles = torch.arange(len(quads), device=quads.device)
        origins = torch.stack([tiles % columns, tiles // columns], -1) * side + 0.5
        corners = origins[:, None] + origins.new_tensor([[0, 0], [1, 0], [1, 1], [0, 1]]) * (
            side - 1
        )
        self.uv = corners.flatten(0, 1) / origins.new_tensor([columns * side, rows * side])
        self.uv_triangles = triangles_of(4 * tiles[:, None] + torch.arange(4, device=quads.device))

    def texture(self, colors: Tensor) -> Tensor:
        """The picture [H, W, C] of the samples' colours [S, C]."""
        rows, side, columns, _ = self._samples.shape
        return colors.index_select(0, self._samples.flatten()).view(rows * side, columns * side, -1)

    def variation(self, texture: Tensor) -> Tensor:
        """The mean absolute difference between texels that are neighbours on the surface."""
        tiles = texture.view(*self._samples.shape, -1)
        return (tiles.diff(dim=1).abs().mean() + tiles.diff(dim=3).abs().mean()) / 2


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
