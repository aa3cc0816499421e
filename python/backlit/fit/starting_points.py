"""Points from which Gaussians or ellipsoids start: a capture's own, and more where it has none."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool3d, pad, unfold

from backlit.fit.dataset import Dataset, View, resize, sample
from backlit.fit.hull import cell_centers, visual_hull

_REFERENCES, _NEIGHBOURS, _DEPTHS = 32, 6, 96
# The search for depth, as multiples of a camera's distance from what the cameras look at.
_NEAREST, _FARTHEST = 0.3, 20.0
# Photos are compared at about this many pixels across, where patches are distinctive but a coarse
# search cannot step over them.
_MATCHING_SIZE = 128
# How far a search for the nearest points looks along the Z curve, each way.
_REACH = 24


class Points(NamedTuple):
    #: [P, 3] each.
    positions: Tensor
    colors: Tensor


def starting_points(dataset: Dataset, count: int) -> Points:
    """At most `count` points."""
    parts = []
    if dataset.points is not None and dataset.point_colors is not None:
        parts.append(_some(Points(dataset.points, dataset.point_colors), count * 4 // 5))
    # Structure from motion misses whatever has little texture, the background above all.
    more = max(1, count // 10 if parts else count // 2)
    parts.append(_some(_on_hull(dataset, more) if dataset.masked else _swept(dataset, more), more))
    return Points(*(torch.cat(each) for each in zip(*parts, strict=True)))


def spacing(points: Tensor) -> Tensor:
    """About the root mean square distance to their three nearest, of points in Morton order."""
    padded = pad(points, (0, 0, _REACH, _REACH), value=torch.inf)
    squares = (padded.unfold(0, 2 * _REACH + 1, 1) - points[..., None]).square().sum(1)
    return (squares.topk(4, largest=False).values.nan_to_num(posinf=0).sum(-1) / 3).sqrt()


def _some(points: Points, count: int) -> Points:
    rows = torch.randperm(len(points.positions), device=points.positions.device)[:count]
    return Points(points.positions[rows], points.colors[rows])


def _on_hull(dataset: Dataset, count: int) -> Points:
    """Grey points in the outer layers of the visual hull."""
    resolution = min(128, max(16, round((count / 2) ** 0.5)))
    occupancy, lower, cell = visual_hull(dataset.train, resolution)
    inside = occupancy > 0.1
    outer = inside & (max_pool3d((~inside).float()[None], 5, 1, 2)[0] > 0)
    positions = cell_centers(lower, cell, occupancy.shape)[outer if outer.any() else inside]
    positions += cell * (torch.rand_like(positions) - 0.5)
    return Points(positions, torch.full_like(positions, 0.5))


def _swept(dataset: Dataset, count: int) -> Points:
    """Points on random rays, each at the depth where nearby views agree best with its pixel."""
    views, focus = dataset.train, dataset.focus()[0]
    positions = torch.cat([view.camera.positions for view in views])
    forward = torch.cat([view.camera.world_to_camera[:, 2, :3] for view in views])
    distances = (positions - focus).norm(dim=-1)
    poses = torch.cat([positions / distances.median(), forward], -1).cpu()
    neighbours = torch.cdist(poses, poses).argsort(-1)[:, 1 : 1 + _NEIGHBOURS].tolist()
    patches = [_patches(view) for view in views]
    steps = torch.linspace(1 / _NEAREST, 1 / _FARTHEST, _DEPTHS, device=focus.device)

    references = range(0, len(views), -(-len(views) // _REFERENCES))
    parts = []
    for index in references:
        origins, directions = (each.view(-1, 3) for each in views[index].camera.rays())
        pixels = torch.randint(len(origins), (-(-count // len(references)),), device=focus.device)
        depths = distances[index] / steps
        points = origins[pixels, None] + depths[:, None] * directions[pixels, None]
        own = _seen(views[index], patches[index], points[:, -1:])[0]
        costs = [torch.ones_like(points[..., 0])]
        for other in neighbours[index]:
            theirs, visible = _seen(views[other], patches[other], points)
            costs.append((theirs - own).abs().mean(-1).where(visible, 1.0))
        # The better half of the neighbours, since the rest may see something in front.
        cost = torch.stack(costs).sort(0).values[: max(1, len(costs) // 2)].mean(0)
        best = cost.flip(-1).argmin(-1)  # Of equals, the farthest does least harm.
        chosen = points.flip(1)[torch.arange(len(points), device=best.device), best]
        colors = views[index].picture().view(-1, 4)[pixels, :3]
        used = views[index].weights().flatten()[pixels] > 0
        parts.append((chosen[used], colors[used]))
    return Points(*(torch.cat(each) for each in zip(*parts, strict=True)))


def _patches(view: View) -> Tensor:
    """The 3 x 3 pixels round each one of a small copy, with less weight on their brightness."""
    shrink = max(1.0, max(view.camera.width, view.camera.height) / _MATCHING_SIZE)
    width, height = (max(1, round(s / shrink)) for s in (view.camera.width, view.camera.height))
    planes = resize(view.picture()[None, ..., :3], width, height).movedim(-1, 1)
    planes = planes - 0.7 * avg_pool2d(planes, 5, 1, 2, count_include_pad=False)
    return unfold(planes, 3, padding=1)[0].T.reshape(height, width, -1)


def _seen(view: View, patches: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """The patches [..., C] at which points [..., 3] appear, and whether they do."""
    camera = view.camera.resized(patches.shape[1], patches.shape[0])
    shape, points = points.shape[:-1], points.reshape(-1, 3)
    pixels, visible = camera.project(points)[0][0], camera.sees(points)
    return sample(patches, pixels.nan_to_num()).reshape(*shape, -1), visible.view(shape)
