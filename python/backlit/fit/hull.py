"""The visual hull (Laurentini 1994): all of space that no silhouette shows to be empty."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from backlit._core import ArgumentError
from backlit.fit.dataset import Dataset, View, sample

_SEARCH_RESOLUTION = 48


class Cube(NamedTuple):
    lower: Tensor
    side: float


class Hull(NamedTuple):
    #: [R, R, R], indexed by x, y and z: the least alpha that any view has at each cell's centre.
    occupancy: Tensor
    #: [3], the corner of the grid. Cell [i, j, k] has its centre (i, j, k) + ½ cells from it.
    lower: Tensor
    #: The side of a cell.
    cell: float


@torch.no_grad()
def visual_hull(views: Sequence[View], resolution: int, cube: Cube | None = None) -> Hull:
    """The hull in a cube, by default its `bounding_cube`. Its surface is where occupancy is ½."""
    lower, side = cube or bounding_cube(views)
    points = cell_centers(lower, side / resolution, (resolution,) * 3)
    occupancy = least_alpha(views, points)
    if occupancy.max() < 0.9:  # The object is thinner than a cell all over, and needs thickening.
        occupancy = least_alpha(views, points, widen=side / resolution / 2)
        occupancy /= occupancy.max().clamp(min=1 / 255)
    return Hull(occupancy, lower, side / resolution)


def bounding_cube(views: Sequence[View]) -> Cube:
    """A cube that fits closely round the hull."""
    center, radius = Dataset(list(views), [], masked=True).focus()
    half = 1.5 * radius
    for _ in range(2):
        # Widened silhouettes keep thin parts from slipping between the cells of a coarse search.
        cell = 2 * half / _SEARCH_RESOLUTION
        points = cell_centers(center - half, cell, (_SEARCH_RESOLUTION,) * 3)
        alpha = least_alpha(views, points, widen=0.7 * cell)
        points = points[alpha > alpha.max() / 2]
        if not len(points):
            raise ArgumentError(
                "no point lies inside every mask: one is empty or inverted, a camera is wrong, "
                "or the object is flat and seen edge-on"
            )
        lower, upper = points.aminmax(dim=0)
        center, half = (lower + upper) / 2, float((upper - lower).max()) / 2 + cell / 2
    return Cube(center - half, 2 * half)


def cell_centers(lower: Tensor, cell: float, shape: Sequence[int]) -> Tensor:
    """[*shape, 3]"""
    axes = [torch.arange(side, device=lower.device) + 0.5 for side in shape]
    return lower + cell * torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)


def least_alpha(views: Sequence[View], points: Tensor, widen: float = 0) -> Tensor:
    """For points [..., 3], the least alpha in any view, with silhouettes widened by a distance.

    Beyond its frame a view repeats its border, so an object that it cuts off may go on there.
    """
    flat = points.reshape(-1, 3)
    least = torch.ones_like(flat[:, 0])
    middle = flat.mean(0)
    for view in views:
        alpha = view.silhouette()
        alive = least.nonzero()[:, 0]
        pixels, depth = view.camera.project(flat[alive])
        if widen and len(alive):
            distance = (view.camera.positions - middle).norm()
            reach = int(
                (widen / view.camera.pixel_size(distance)).clamp(max=max(alpha.shape)).ceil()
            )
            for _ in range(2):
                alpha = max_pool2d(alpha.T[None], (1, 2 * reach + 1), 1, (0, reach))[0]
        seen = sample(alpha[..., None], pixels[0].nan_to_num())[:, 0]
        least[alive] = torch.minimum(least[alive], seen * (depth[0] > 0))
    return least.view(points.shape[:-1])
