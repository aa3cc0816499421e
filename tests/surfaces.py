"""Plain checks of what a mesh is, which share no code with the product."""

from collections import defaultdict

import torch


def links(triangles):
    """For each vertex, the far edges of its triangles, as {start: end}. No edge may repeat."""
    found = defaultdict(dict)
    for a, b, c in triangles.tolist():
        assert len({a, b, c}) == 3, "a triangle repeats a vertex"
        for center, start, end in ((a, b, c), (b, c, a), (c, a, b)):
            assert start not in found[center], "two triangles run the same way along an edge"
            found[center][start] = end
    return found


def assert_closed_manifold(vertices, triangles):
    """Round every vertex, its triangles make one ring, and all face the same side."""
    rings = links(triangles)
    assert sorted(rings) == list(range(len(vertices)))
    for ring in rings.values():
        first = next(iter(ring))
        length, at = 1, ring[first]
        while at != first:
            assert at in ring, "the surface has a hole"
            length, at = length + 1, ring[at]
        assert length == len(ring) >= 3, "the surface touches itself"


def euler_number(triangles):
    edges = torch.stack([triangles, triangles.roll(1, 1)], -1).flatten(0, 1).sort(-1).values
    return len(triangles.unique()) - len(edges.unique(dim=0)) + len(triangles)


def volume(vertices, triangles):
    return vertices.double()[triangles].det().sum() / 6


def atlas_fill(uv, uv_triangles):
    a, b, c = uv.double()[uv_triangles].unbind(1)
    return float(torch.stack([b - a, c - a], 1).det().abs().sum() / 2)
