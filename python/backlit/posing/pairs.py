"""Which photos to match, since matching every pair would take time that grows with their square.

Each photo is matched with those taken just after it, and with those most like it. Likeness
is that of VLAD vectors (Jégou et al. 2010) over a vocabulary learnt from the photos themselves, so
there is no vocabulary to download.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

Descriptors = NDArray[np.float32]

_SUCCESSORS, _MOST_ALIKE = (1, 2, 3, 5, 8), 12
# Up to this many photos, the choice would leave out few pairs.
_ALL_PAIRS = 32
_WORDS, _TRAINING_DESCRIPTORS, _ITERATIONS = 64, 50_000, 10


def choose_pairs(count: int, descriptors_of: Callable[[int], Descriptors]) -> list[tuple[int, int]]:
    """Of photos numbered in the order in which they were taken, each with descriptors [K, D]."""
    if count <= _ALL_PAIRS:
        return list(combinations(range(count), 2))
    random = np.random.default_rng(0)
    share = _TRAINING_DESCRIPTORS // count
    words = _k_means(
        np.concatenate([random.permutation(descriptors_of(i))[:share] for i in range(count)]),
        random,
    )
    vectors = np.stack([_vlad(descriptors_of(i), words) for i in range(count)])
    likeness = vectors @ vectors.T
    np.fill_diagonal(likeness, -np.inf)

    pairs = {(i, i + step) for step in _SUCCESSORS for i in range(count - step)}
    for i, others in enumerate(np.argsort(-likeness)[:, :_MOST_ALIKE].tolist()):
        pairs.update((min(i, j), max(i, j)) for j in others)
    return sorted(pairs)


def _k_means(points: Descriptors, random: np.random.Generator) -> Descriptors:
    words = np.zeros((_WORDS, points.shape[1]), np.float32)
    words[: len(points)] = random.permutation(points)[:_WORDS]
    for _ in range(_ITERATIONS):
        residuals, counts = _residuals(points, words)
        words += residuals / np.maximum(counts, 1)
    return words


def _vlad(descriptors: Descriptors, words: Descriptors) -> Descriptors:
    """Each word is normalised alone, so that a repeated pattern does not outweigh the rest."""
    return _unit(_unit(_residuals(descriptors, words)[0]).ravel())


def _residuals(points: Descriptors, words: Descriptors) -> tuple[Descriptors, Descriptors]:
    """For each word, the sum [W, D] of the offsets of the points nearest it, and their count."""
    nearest = (np.square(words).sum(1) - 2 * points @ words.T).argmin(1)
    members = np.eye(len(words), dtype=np.float32)[nearest].T
    counts = members.sum(1, keepdims=True)
    return members @ points - counts * words, counts


def _unit(vectors: Descriptors) -> Descriptors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))
