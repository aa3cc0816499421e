"""From depth maps to a solid, by truncated signed distances (Curless and Levoy 1996)."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, pad

from backlit.fit.remesh import LEVEL, Voxels
from backlit.scene import Camera

#: How far a surface reaches to either side, in cells.
_BAND = 3
# What lies further behind a surface, down to this share of the grid's side, is faintly taken for
# solid. So a part that is seen from one side has some thickness, and any one clear view still cuts.
_THICKNESS, _FAINT = 0.06, 0.05
#: So many cells are projected at once.
_SLAB = 2**22


class DepthMap(NamedTuple):
    #: A batch of one.
    camera: Camera
    #: [H, W]: z in the camera's frame, or NaN where it is not known.
    depths: Tensor


def fuse(maps: Iterable[DepthMap], grid: Voxels) -> Voxels:
    """The same cells, solid where the maps agree that they lie behind a surface."""
    band = _BAND * grid.cell
    thickness = max(_THICKNESS * max(grid.occupancy.shape) * grid.cell, band)
    centers = grid.centers().view(-1, 3)
    sums, weights = centers.new_zeros(2, len(centers))
    for camera, depths in maps:
        beyond = pad(depths, (1, 1, 1, 1), value=torch.nan)
        for points, total, weight in zip(
            *(t.split(_SLAB) for t in (centers, sums, weights)), strict=True
        ):
            pixels, z, visible = (each[0] for each in camera._project(points))
            x = (pixels[:, 0] + 1).nan_to_num().clamp(0, camera.width + 1).long()
            y = (pixels[:, 1] + 1).nan_to_num().clamp(0, camera.height + 1).long()
            behind = z - beyond[y, x]
            vote = torch.where(behind < band, 1, _FAINT) * (visible & (behind < thickness))
            total.addcmul_(vote, (behind / band).nan_to_num().clamp(-1, 1))
            weight += vote

    # Where the photos say little, the neighbours do. Where nothing does, space is empty.
    sums, weights = (each.view_as(grid.occupancy) for each in (sums, weights))
    inside = sums / weights.clamp(min=1e-6) - (weights == 0).float()
    inside = _blurred(_blurred(inside)).lerp(inside, (weights / 8).clamp(max=1))
    return grid._replace(occupancy=LEVEL + _BAND * inside)


def _blurred(values: Tensor) -> Tensor:
    return avg_pool3d(pad(values[None], (1,) * 6, "replicate"), 3, 1)[0]
