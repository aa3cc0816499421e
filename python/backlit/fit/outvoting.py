"""What a capture's masks say of each other: which few are wrong, or that all are inverted.

The ray through any pixel of a true outline meets a point that lies inside every other outline. If
it meets only points that a few views deny, those views are to blame; if most views deny all its
points, its own is.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_max_pool2d

from backlit.fit.dataset import Dataset, View
from backlit.fit.hull import cell_centers, least_alpha
from backlit.io.capture import MINORITY, counted, listed
from backlit.io.errors import FileError, warn
from backlit.io.images import to_bytes

_SIDE, _CELLS, _RAYS, _DEPTHS = 128, 32, 64, 96
# A view is outvoted if it denies this share of all rays, or others deny this share of its own, over
# and above what is usual in the capture.
_MOST_DENYING, _MOST_DENIED = 0.03, 0.3

_ADVICE = "`--masks ignore` leaves out what they hide"


class _Vote(NamedTuple):
    #: [V] each: the share of all rays that a view denies, and of its own that most others deny.
    denying: Tensor
    denied: Tensor
    #: The share of all rays that any view denies.
    contested: float


def outline_conflict(views: Sequence[View]) -> float:
    return _vote(views, View.silhouette).contested


def odd_outlines(path: Path, views: Sequence[View], insisted: bool) -> list[View]:
    """The views whose alpha contradicts the rest's. `insisted` accepts masks that seem inverted."""
    border, middle = _border_and_middle(view.pixels()[..., 3] / 255 for view in views)
    if border > max(0.75, middle):
        cause = "has masks that cover the photos' borders: they are inverted, or outline no object"
        if not insisted:
            raise FileError(path, f"{cause}; {_ADVICE}")
        warn(path, cause)
        return []
    denying, denied, _ = _vote(views, View.silhouette)
    odd = denying > _MOST_DENYING + 3 * denying.median()
    odd |= denied > _MOST_DENIED + denied.median()
    if denied.median() > 0.5 or odd.float().mean() > MINORITY:
        warn(path, f"has wrong cameras, or masks that do not outline one object; {_ADVICE}")
        return []
    return _named(path, views, odd)


def odd_ignoring(path: Path, views: Sequence[View]) -> list[View]:
    """The views whose masks keep next to nothing, or keep what the rest cut from an object."""
    shares = torch.stack([view.weights().mean() for view in views])
    if not (usual := float(shares.median())):
        raise FileError(path, "has masks that leave out whole photos: are they inverted?")
    odd = shares <= (0.25 if usual > 0.75 else 0)
    border, middle = _border_and_middle(view.weights() for view in views)
    if border > middle + 0.2:
        warn(path, "has masks that leave out what its cameras look at: are they inverted?")
    elif usual < 0.5:
        denied = _vote(views, View.weights).denied
        excessive = (denied > _MOST_DENIED + denied.median()) & (shares > 0.5)
        if denied.median() <= 0.5 and excessive.float().mean() <= MINORITY:
            odd |= excessive
        elif denied.median() > 0.5 and usual < 0.35:
            warn(path, "has masks that keep little, and no one object: are they inverted?")
    return _named(path, views, odd)


def _named(path: Path, views: Sequence[View], odd: Tensor) -> list[View]:
    chosen = [view for view, is_odd in zip(views, odd.tolist(), strict=True) if is_odd]
    if names := [view.name for view in chosen]:
        warn(
            path,
            f"ignoring {counted(len(names), 'photo')} with an odd mask: {listed(names)}",
        )
    return chosen


def _border_and_middle(masks: Iterable[Tensor]) -> tuple[float, float]:
    """The masks' means along their four sides, and over their middle quarters."""
    means = []
    for mask in masks:
        top, left = (side // 4 for side in mask.shape)
        border = torch.cat([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
        middle = mask[top : len(mask) - top, left : mask.shape[1] - left]
        means.append(torch.stack([border.mean(), middle.mean()]))
    border_mean, middle_mean = torch.stack(means).mean(0).tolist()
    return border_mean, middle_mean


@torch.no_grad()
def _vote(views: Sequence[View], outline_of: Callable[[View], Tensor]) -> _Vote:
    outlines = [_thumbnail(view, outline_of(view)) for view in views]
    tolerated = int(MINORITY * len(views))
    center, radius = Dataset(outlines, [], masked=True).focus()
    lower, side = center - 1.5 * radius, 3 * radius
    for is_last in (False, True):
        cell = side / _CELLS
        points = cell_centers(lower, cell, (_CELLS,) * 3).view(-1, 3)
        # [V, C]. Widened by half a cell's diagonal, no outline denies a cell that it touches.
        denies = torch.stack([least_alpha([each], points, 0.87 * cell) < 0.5 for each in outlines])
        dissent = denies.sum(0)
        if not is_last and len(likely := points[dissent <= tolerated]):
            first, last = likely.aminmax(dim=0)
            side = float((last - first).max()) + cell
            lower = (first + last - side) / 2

    blamed, denied, contested = [], [], []
    for each in outlines:
        cells, within = _cells_along_rays(each, lower, cell)
        least, step = dissent[cells].where(within, len(views)).min(-1)
        blamed.append(cells.gather(1, step[:, None])[least <= tolerated, 0])
        denied.append((least > tolerated).float().mean().nan_to_num())
        contested.append(least > 0)
    denying = denies[:, torch.cat(blamed)].float().mean(1).nan_to_num()
    return _Vote(
        denying, torch.stack(denied), float(torch.cat(contested).float().mean().nan_to_num())
    )


def _cells_along_rays(outline: View, lower: Tensor, cell: float) -> tuple[Tensor, Tensor]:
    """For some rays inside an outline, the cells [R, D] along them and whether those exist."""
    inside = (outline.image[..., 0].flatten() > 127).nonzero()[:, 0]
    # The golden ratio spreads the rays evenly, whatever the length of the outline's rows.
    places = torch.arange(_RAYS if len(inside) else 0, device=lower.device) * 0.618034 % 1
    pixels = inside[(places * len(inside)).long()]
    origins, directions = (each.reshape(-1, 1, 3)[pixels] for each in outline.camera.rays())
    reach = cell * _CELLS * 3**0.5 / 2
    middle = ((lower + cell * _CELLS / 2 - origins) * directions).sum(-1, keepdim=True)
    depths = middle + torch.linspace(-reach, reach, _DEPTHS, device=lower.device)[:, None]
    x, y, z = index = ((origins + depths * directions - lower) / cell).floor().long().movedim(-1, 0)
    within = ((index >= 0) & (index < _CELLS)).all(0)
    return ((x * _CELLS + y) * _CELLS + z) * within, within


def _thumbnail(view: View, outline: Tensor) -> View:
    """A small view, thin parts and all: alpha where the object may be, and white where it is."""
    camera = view.camera_within(_SIDE)
    planes = torch.stack([outline * view.weights(), outline])
    seen, possible = adaptive_max_pool2d(planes, (camera.height, camera.width))
    return View(view.name, camera, to_bytes(torch.stack([seen, seen, seen, possible], -1)))
