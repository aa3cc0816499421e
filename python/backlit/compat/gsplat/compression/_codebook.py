"""Vector quantisation by k-means."""

import torch
from torch import Tensor

_ROUNDS = 10
_MOST_DISTANCES = 1 << 26  # At once: 256 MB.


def codebook(vectors: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """At most `size` centroids [K, D] for `vectors` [N, D], and the label [N] of each vector's."""
    if len(vectors) <= size:
        return vectors, torch.arange(len(vectors), device=vectors.device)
    order = torch.randperm(len(vectors), generator=torch.Generator().manual_seed(0))
    centroids = vectors[order[:size].to(vectors.device)]
    for _ in range(_ROUNDS):
        labels = _nearest(vectors, centroids)
        counts = labels.bincount(minlength=size)[:, None]
        sums = torch.zeros_like(centroids).index_add_(0, labels, vectors)
        centroids = torch.where(counts > 0, sums / counts, centroids)
    return centroids, labels


def _nearest(vectors: Tensor, centroids: Tensor) -> Tensor:
    halved_squares = centroids.square().sum(1) / 2
    chunks = vectors.split(_MOST_DISTANCES // len(centroids))
    return torch.cat([halved_squares.addmm(c, centroids.T, alpha=-1).argmin(1) for c in chunks])
