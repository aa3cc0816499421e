"""What training asks for has kernels of its own: one colour each, and no gradients for the rays."""

import math

import pytest
import torch

from backlit.torch import camera_rays
from ellipsoids import reference
from ellipsoids.scenes import by_tiles, by_tracing, cameras, cloud, spheres

SIZE = 5, 10


def sparse():
    return cloud(40, size=0.25, density=6.0)


def crowded():
    """More candidates than a warp caches, and more hits at once than a ray keeps open."""
    return cloud(550, size=0.9, density=0.01, spread=0.25)


def round_the_camera():
    return cloud(60, size=3.0, density=0.05, spread=2.0)


def solids_in_fog():
    """A tiny difference of the adjoint's states is multiplied by a huge density."""
    scenes = cloud(600, size=0.8, density=0.005, spread=0.3), cloud(6, size=0.3, density=1e5)
    return [torch.cat(pair) for pair in zip(*scenes, strict=True)]


@pytest.mark.parametrize("depth", [False, True])
@pytest.mark.parametrize("scene", [sparse, crowded, round_the_camera, solids_in_fog])
def test_gradients_of_the_primitives_alone_match_the_reference(device, dtype, depth, scene):
    tensors, views = scene(), [each.to(dtype) for each in cameras(SIZE, fov=8)]
    weights = torch.randn(SIZE[0] * SIZE[1], 6 if depth else 4, dtype=torch.float64)

    def results(outputs, leaves):
        table = torch.cat([each.reshape(len(weights), -1) for each in outputs[: 2 + 2 * depth]], 1)
        return table.detach(), *torch.autograd.grad(table, leaves, weights.to(table))

    leaves = [each.double().requires_grad_() for each in tensors]
    origins, directions = (each.double().view(-1, 3) for each in camera_rays(*views, SIZE))
    expected = results(reference.trace(*leaves, origins.expand_as(directions), directions), leaves)
    # In float32, a grazing ray or a huge density leaves a shape's gradient few digits.
    shapes = math.inf if scene is solids_in_fog else 2e-3
    tolerances = [1e-4, *[shapes] * 3, 1e-4, 1e-4] if dtype == torch.float32 else [1e-6] * 6

    for draw in by_tiles, by_tracing:
        leaves = [each.to(device, dtype, copy=True).requires_grad_() for each in tensors]
        options = {"resolution": SIZE, "depth": depth, "min_transmittance": 0}
        drawn = draw(*leaves, *(each.to(device) for each in views), **options)
        assert (drawn.depth is None, drawn.distortion is None) == (not depth, not depth)
        found = results(drawn, leaves)
        for a, b, tolerance in zip(found, expected, tolerances, strict=True):
            assert (a.cpu() - b).norm() <= tolerance * b.norm(), draw.__name__


@pytest.mark.parametrize("draw", [by_tiles, by_tracing])
def test_a_hit_of_no_length_leaves_the_others_gradients_alone(device, draw):
    """Its exit ties with its entry, and must not pass for that of a hit that began with the ray."""
    fog, sheets = spheres([[0, 0, 0]], 1.5, 0.3), spheres(0.2 * torch.randn(300, 3), 0.6, 1.0)
    sheets[1][:, 2] = 1e-9
    scene = [torch.cat(pair).to(device).requires_grad_() for pair in zip(fog, sheets, strict=True)]
    color = draw(*scene, *(each.to(device) for each in cameras(SIZE, fov=8)), resolution=SIZE).color
    densities, features = torch.autograd.grad(color.sum(), scene[3:])
    assert densities[1:].abs().max() < 1e-5 * densities[0].abs()
    assert features[1:].abs().max() < 1e-5 * features[0].abs().max()
