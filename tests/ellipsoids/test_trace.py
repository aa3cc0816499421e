"""Tracing against the reference, and what the reference does not have."""

import math
from functools import partial

import pytest
import torch

from backlit.torch import build_bvh, camera_rays, ellipsoid_bounds, trace_ellipsoids
from ellipsoids import reference
from ellipsoids.scenes import (
    assert_alike,
    cameras,
    cloud,
    differentiated,
    ray_along_z,
    rays,
    spheres,
)


def exact(*tensors, **options):
    return trace_ellipsoids(*tensors, min_transmittance=0, **options)


def assert_matches_reference(tensors, device, values=1e-4, gradients=2e-3, **options):
    expected = differentiated(reference.trace, tensors, dtype=torch.float64, **options)
    assert_alike(differentiated(exact, tensors, device, **options), expected, values, gradients)


@pytest.mark.parametrize("coefficients", [1, 4, 9, 16])
def test_values_and_gradients_match_the_reference(device, dtype, coefficients):
    tensors = cloud(coefficients=coefficients) + rays()
    expected = differentiated(reference.trace, tensors, dtype=torch.float64)
    tolerances = (1e-4, 2e-3) if dtype == torch.float32 else (1e-9, 1e-8)
    assert_alike(differentiated(exact, tensors, device, dtype), expected, *tolerances)


def test_rays_may_start_and_end_inside_primitives(device):
    assert_matches_reference(cloud(coefficients=4) + rays(distance=0.3), device, tmax=0.5)


def test_a_negative_tmin_looks_behind_the_origin(device):
    assert_matches_reference(cloud() + rays(distance=0.3), device, tmin=-2.0)
    tensors = cloud() + rays(distance=0.3)
    endless, long = (differentiated(exact, tensors, device, tmin=t) for t in (-math.inf, -50.0))
    assert_alike(endless, long)


def test_bounds_per_ray_have_gradients(device):
    def bounded(trace):
        return lambda *tensors: trace(*tensors[:7], tmin=tensors[7], tmax=tensors[8])

    tensors = [*cloud(), *rays(), 2.4 + 0.5 * torch.rand(24), 3 + 0.5 * torch.rand(24)]
    expected = differentiated(bounded(reference.trace), tensors, dtype=torch.float64)
    assert expected[-1].count_nonzero() > 8 < expected[-2].count_nonzero()
    assert_alike(differentiated(bounded(exact), tensors, device), expected)


def test_a_ray_ends_at_the_first_surface_that_is_dark_enough(device):
    tensors = cloud(20, density=8.0) + rays()
    doubles = [each.double() for each in tensors]
    entries, exits, crosses = reference.chords(*doubles[:3], *doubles[5:])
    surfaces = torch.cat([entries, exits], 1).where(crosses.repeat(1, 2), 100)
    inside = (surfaces[..., None].minimum(exits[:, None]) - entries[:, None]).clamp(min=0)
    depths = (inside * crosses[:, None] * doubles[3]).sum(-1)
    ends = surfaces.where(depths >= -math.log(0.05), 100).amin(1) - 1e-9
    assert 4 < (ends < 99).sum() < 24

    expected = differentiated(reference.trace, tensors, dtype=torch.float64, tmax=ends)
    found = differentiated(trace_ellipsoids, tensors, device, min_transmittance=0.05)
    assert_alike(found, expected)

    tmax = torch.full((24,), 3.2, device=device, requires_grad=True)
    on_device = [each.to(device) for each in tensors]
    trace_ellipsoids(*on_device, tmax=tmax, min_transmittance=0.05).opacity.sum().backward()
    assert not tmax.grad.cpu()[ends < 3.2].any()
    assert tmax.grad.any()


def test_counts_are_of_unclipped_surfaces_before_the_end(device):
    centres = [[0, 0, 0], [0, 0, 3], [5, 0, 3], [0, 0, 6], [0, 0, 9]]
    tensors = [t.to(device) for t in spheres(centres, 1, [0.1, 0.1, 1, 50, 1]) + ray_along_z()]
    ended = trace_ellipsoids(*tensors, count_events=True)
    assert ended.touch_counts.tolist() == [1, 2, 0, 1, 0]
    assert ended.ray_events.tolist() == [4]
    assert exact(*tensors, tmax=3.0, count_events=True).touch_counts.tolist() == [1, 1, 0, 0, 0]
    assert trace_ellipsoids(*tensors).touch_counts is None


def test_counts_survive_contention_and_many_passes(device):
    tensors = spheres(torch.tensor([0.0, 0, 5]).repeat(300, 1), torch.linspace(1, 2, 300), 1e-3)
    tensors += [each.repeat(40, 1) for each in ray_along_z(0.1)]
    result = exact(*(each.to(device) for each in tensors), count_events=True)
    assert (result.touch_counts == 80).all()
    assert (result.ray_events == 600).all()


def test_a_kept_tree_gives_the_same_result_after_a_refit(device):
    tensors = [each.to(device) for each in cloud(40) + rays()]
    tree = build_bvh(ellipsoid_bounds(*(each.to(device) for each in cloud(40)[:3])))
    tree = tree.refit(ellipsoid_bounds(*tensors[:3]))
    kept = differentiated(exact, tensors, device, bvh=tree)
    assert_alike(kept, differentiated(exact, tensors, device), 1e-6, 1e-5)


def test_rays_keep_their_shape(device):
    scene, flat = ([t.to(device) for t in each] for each in (cloud(), rays(2 * 5 * 33)))
    image = exact(*scene, *(each.view(2, 5, 33, 3) for each in flat))
    assert image.color.shape == (2, 5, 33, 3)
    torch.testing.assert_close(image.depth.flatten(), exact(*scene, *flat).depth)
    assert exact(*scene, flat[0][0], flat[1][0]).opacity.shape == ()


# The hazards of single precision.


def test_a_dense_primitive_leaves_nothing_in_the_fog_behind_it(device):
    # The thin one's chord is 2^-14 exactly, so that rounding can come only from the sums.
    scene = spheres([[0, 0, 1], [0, 0, 20]], [2**-15, 19.5], [1e4 + 0.3, 1e-3])
    tensors = scene + ray_along_z()
    expected = differentiated(reference.trace, tensors, dtype=torch.float64)
    found = differentiated(exact, tensors, device)
    assert_alike(found[:4], expected[:4], 1e-5)
    torch.testing.assert_close(found[8], expected[8].float(), rtol=1e-4, atol=0)


def test_distant_primitives_keep_their_shape(device):
    # At a silhouette the gradient is unbounded, so the rays stay well inside them all.
    scene = cloud(spread=0.05)
    scene[1] += 0.7
    origins = torch.tensor([[0.0, 0, -3000]]).repeat(24, 1)
    tensors = [*scene, origins, 0.15 * torch.randn(24, 3) - origins]

    def without_moments(trace):
        return lambda *tensors: 2 * trace(*tensors)[:2]

    expected = differentiated(without_moments(reference.trace), tensors, dtype=torch.float64)
    assert_alike(differentiated(without_moments(exact), tensors, device), expected, 3e-3, 3e-2)


def test_grazing_rays_have_finite_gradients(device):
    offsets = 1 - 2.0 ** -torch.arange(10, 26)
    origins = torch.stack([offsets, 0 * offsets, 0 * offsets], -1)
    tensors = [*spheres([[0, 0, 5]], 1, 3), origins, torch.tensor([[0.0, 0, 1]]).repeat(16, 1)]
    results = differentiated(exact, tensors, device)
    assert all(each.isfinite().all() for each in results)
    assert results[1][13] > 0


def test_a_chord_that_rounds_to_nothing_leaks_no_density(device):
    scene = spheres([[0, 0, 100], [0, 0, 200]], 1, [1e3, 0.1])
    scene[1][0, 2] = 1e-8
    result = exact(*(each.to(device) for each in scene + ray_along_z()))
    assert result.opacity.item() == pytest.approx(1 - math.exp(-0.2), abs=1e-4)


def test_faint_primitives_are_precise(device):
    assert_matches_reference(cloud(density=1e-6) + rays(), device)


def test_a_primitive_without_density_has_a_density_gradient(device):
    tensors = cloud() + rays()
    tensors[3][::2] = 0
    assert_matches_reference(tensors, device)


def test_huge_densities_give_the_colour_of_the_surface(device):
    scene = spheres([[0, 0, 3], [0, 0, 4]], 1, [1e30, 1e4], [[0.2, 0.4, 0.6], [1.0, 1, 1]])
    color, opacity, depth, *rest = differentiated(exact, scene + ray_along_z(), device)
    torch.testing.assert_close(color, torch.tensor([[0.2, 0.4, 0.6]]))
    assert (opacity.item(), depth.item()) == pytest.approx((1, 2))
    assert all(each.isfinite().all() for each in rest)


def test_hundreds_of_identical_primitives_act_as_one(device):
    one, beams = cloud(2, spread=0.2), rays(8)
    many = [each.repeat_interleave(300, 0) for each in one]
    many[3] = many[3] / 300
    found = differentiated(exact, many + beams, device)
    found[4:9] = [each.unflatten(0, (2, 300)).sum(1) for each in found[4:9]]
    found[7] /= 300
    assert_alike(found, differentiated(reference.trace, one + beams, dtype=torch.float64))


def test_axis_parallel_rays_from_a_centre(device):
    tensors = [*spheres([[0, 0, 0], [0, 0, 2]], 1, [1, 2]), torch.zeros(6, 3)]
    tensors.append(torch.cat([torch.eye(3), -torch.eye(3)]))
    expected = 1 - torch.tensor([-1.0, -1, -5, -1, -1, -1]).exp()
    results = differentiated(exact, tensors, device)
    torch.testing.assert_close(results[1], expected)
    assert all(each.isfinite().all() for each in results)


def test_rays_that_scatter_agree_with_rays_that_stay_together(device):
    """On a GPU the first walk the tree each by itself, and the second share lists."""
    scene = cloud(3000, 4, size=0.1, density=4.0)
    origins, directions = rays(8)
    bundles = [each.repeat_interleave(64, 0) for each in (origins, directions)]
    bundles = [each + 0.02 * torch.randn(512, 3) for each in bundles]
    order = torch.randperm(512)

    def shuffled(*tensors):
        results = trace_ellipsoids(*tensors[:5], *(each[order] for each in tensors[5:]), tmax=3.5)
        return [each[order.argsort()] for each in results[:4]]

    together = differentiated(trace_ellipsoids, scene + bundles, device, tmax=3.5)
    assert_alike(differentiated(shuffled, scene + bundles, device), together)


@pytest.mark.parametrize("with_rays", [False, True])
def test_a_long_list_that_is_partly_shuffled_gives_what_its_picture_does(device, with_rays):
    """A GPU sorts the list. Each ray must be drawn once, into its own place."""
    scene, size = cloud(3000, size=0.02, density=20.0), (129, 129)
    origins, directions = camera_rays(*cameras(size), size)
    picture = [origins.expand_as(directions[0]).clone(), directions[0]]
    picture[0][100, 7], picture[1][90, 3] = math.nan, 0
    order = torch.cat([torch.arange(3000), 3000 + torch.randperm(129**2 - 3000)])

    def traced(shuffle, *tensors):
        own = tensors[5:] or [each.to(device) for each in picture]
        if not shuffle:
            return [each.flatten(0, 1) for each in trace_ellipsoids(*tensors[:5], *own)[:4]]
        results = trace_ellipsoids(*tensors[:5], *(each.view(-1, 3)[order] for each in own))
        return [each[order.argsort()] for each in results[:4]]

    tensors = scene + picture * with_rays
    assert_alike(*(differentiated(partial(traced, s), tensors, device) for s in (True, False)))
