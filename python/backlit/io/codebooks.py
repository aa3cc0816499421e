"""Tables of the few values, or vectors, that stand best for many."""

import numpy as np
import torch
from torch import Tensor

_BINS = 1024
_ITERATIONS = 6
# Centres are trained on at most so many points each, and compared with so many points at a time.
_POINTS_PER_CENTER, _BLOCK = 256, 2**16


def scalar_codebook(values: Tensor) -> tuple[Tensor, Tensor]:
    """256 rising levels, and for each of the values the byte that names the nearest.

    The squared error is least where the levels' density is the cube root of the values' (Panter and
    Dite, 1951). A quarter of them are spread evenly, so that no rare value is far from one.
    """
    numbers = values.double().numpy()
    counts, edges = np.histogram(numbers, _BINS, (numbers.min() - 1e-6, numbers.max() + 1e-6))
    densities = np.cbrt(counts)
    totals = np.cumsum([0, *(densities + densities.mean() / 3)])
    levels = torch.from_numpy(np.interp(np.linspace(0, totals[-1], 256), totals, edges)).float()
    codes = torch.bucketize(values.float().contiguous(), (levels[:-1] + levels[1:]) / 2)
    return levels, codes.to(torch.uint8)


def vector_codebook(points: Tensor, weights: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Up to `size` centres for points [P, D] with positive weights [P], and each point's row.

    This is k-means in two levels, whose time grows with the root of `size` only. The first level
    makes groups, and each group gets its share of the centres by the weighted error within it.
    """
    if len(points) <= size:
        return points, torch.arange(len(points))
    generator = torch.Generator().manual_seed(0)
    coarse, groups = _k_means(points, weights, round(size**0.5), generator)
    errors = (weights * (points - coarse[groups]).square().sum(-1)).double().sqrt() + 1e-30
    shares = torch.bincount(groups, errors, len(coarse)) / errors.sum()
    members = groups.argsort(stable=True).split(torch.bincount(groups).tolist())

    centers, labels, used = [], torch.empty_like(groups), 0
    for rows, share in zip(members, shares.tolist(), strict=False):
        if len(rows):
            count = 1 + int(share * (size - len(coarse)))
            fine, nearest = _k_means(points[rows], weights[rows], count, generator)
            labels[rows] = used + nearest
            centers.append(fine)
            used += len(fine)
    return torch.cat(centers), labels


def _k_means(
    points: Tensor, weights: Tensor, count: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    if len(points) <= count:
        return points, torch.arange(len(points))
    # A draw by weight, without replacement: the least of exponential waiting times.
    waits = torch.empty_like(weights).exponential_(generator=generator) / weights
    centers = points[waits.topk(count, largest=False).indices]
    stride = -(-len(points) // (_POINTS_PER_CENTER * count))
    sample, masses = points[::stride], weights[::stride, None]
    for _ in range(_ITERATIONS):
        labels = _nearest(sample, centers)
        sums = torch.zeros_like(centers).index_add_(0, labels, masses * sample)
        totals = masses.new_zeros(count, 1).index_add_(0, labels, masses)
        centers = torch.where(totals > 0, sums / totals, centers)
    return centers, _nearest(points, centers)


def _nearest(points: Tensor, centers: Tensor) -> Tensor:
    halves = centers.square().sum(-1) / 2
    blocks = (torch.addmm(halves, each, centers.T, alpha=-1) for each in points.split(_BLOCK))
    return torch.cat([block.min(-1).indices for block in blocks])
