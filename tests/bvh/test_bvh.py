"""The invariants of the tree, read straight from its nodes."""

import numpy as np
import pytest
import torch

from backlit import ArgumentError
from backlit.torch import build_bvh

EMPTY = np.array([[np.inf] * 3, [-np.inf] * 3], np.float32)


def random_bounds(*shape):
    centres, radii = torch.randn(*shape, 3), torch.rand(*shape, 3) * 0.1
    return torch.stack([centres - radii, centres + radii], -2)


def unpack(nodes):
    nodes = nodes.cpu().numpy()
    return nodes[:, :12].view(np.float32).reshape(-1, 2, 2, 3), nodes[:, 12:14], nodes[:, 14]


def assert_valid(nodes, bounds):
    """Every primitive hangs once from the root, and all bounds are tight. Returns the depth."""
    boxes, children, parents = unpack(nodes)
    bounds = bounds.cpu().numpy()
    bounds = np.where(np.isfinite(bounds).all((1, 2), keepdims=True), bounds, EMPTY)
    merged = np.stack([boxes[:, :, 0].min(1), boxes[:, :, 1].max(1)], 1)
    np.testing.assert_array_equal(boxes[0, 1], EMPTY)

    owners, sides, primitives, depth = np.array([0]), np.array([0]), [], 0
    while len(owners):
        child, box = children[owners, sides], boxes[owners, sides]
        leaf = child < 0
        np.testing.assert_array_equal(box[leaf], bounds[~child[leaf]])
        np.testing.assert_array_equal(box[~leaf], merged[child[~leaf]])
        np.testing.assert_array_equal(parents[child[~leaf]], owners[~leaf])
        primitives.extend(~child[leaf])
        owners, sides = np.repeat(child[~leaf], 2), np.tile([0, 1], (~leaf).sum())
        depth += 1
        assert depth <= 94
    assert sorted(primitives) == list(range(len(bounds)))
    return depth


@pytest.mark.parametrize("count", [1, 2, 3, 17, 1000, 5000])
def test_each_tree_of_a_batch_holds_every_primitive_once(device, count):
    bounds = random_bounds(3, count)
    for nodes, own in zip(build_bvh(bounds.to(device)).nodes, bounds, strict=True):
        assert_valid(nodes, own)


def test_a_large_tree_is_shallow_and_keeps_neighbours_together(device):
    bounds = random_bounds(70_000)
    nodes = build_bvh(bounds.to(device)).nodes[0]
    assert assert_valid(nodes, bounds) < 35
    children = unpack(nodes)[1]
    pairs = bounds.mean(1)[~children[(children < 0).all(1)]]
    assert (pairs[:, 0] - pairs[:, 1]).norm(dim=1).median() < 0.1


def test_equal_codes_give_a_balanced_tree(device):
    bounds = random_bounds(1).expand(256, 2, 3)
    assert assert_valid(build_bvh(bounds.to(device)).nodes[0], bounds) == 9


def test_primitives_that_are_not_finite_are_left_out(device):
    bounds = random_bounds(40)
    bounds[3, 0, 1], bounds[8, 1, 2], bounds[20] = torch.nan, torch.inf, torch.nan
    assert_valid(build_bvh(bounds.to(device)).nodes[0], bounds)


@pytest.mark.parametrize("count", [1, 300])
def test_refitting_changes_only_the_bounds(device, count):
    before, after = random_bounds(2, count).to(device)
    tree = build_bvh(before)
    refitted = tree.refit(after)
    assert_valid(refitted.nodes[0], after)
    assert torch.equal(refitted.refit(before).nodes, tree.nodes)


@pytest.mark.parametrize("count", [500, 5000])
def test_the_tree_is_the_same_on_every_device(device, count):
    bounds = random_bounds(2, count)
    assert torch.equal(build_bvh(bounds.to(device)).nodes.cpu(), build_bvh(bounds).nodes)


def test_no_primitives(device):
    assert build_bvh(torch.empty(0, 2, 3, device=device)).nodes.shape == (1, 0, 16)


def test_a_refit_to_another_count_is_refused(device):
    with pytest.raises(ArgumentError, match="K = 6 from `bounds`"):
        build_bvh(random_bounds(5).to(device)).refit(random_bounds(6).to(device))
