"""Tiles give what tracing the same rays gives."""

import pytest
import torch

from backlit.torch import camera_rays, render_ellipsoids, shade_ellipsoids, trace_ellipsoids
from ellipsoids import reference
from ellipsoids.scenes import (
    assert_alike,
    by_tiles,
    by_tracing,
    cameras,
    cloud,
    differentiated,
    spheres,
)


def assert_tiles_match_tracing(tensors, device, dtype=torch.float32, **options):
    tiles, tracing = (
        differentiated(each, tensors, device, dtype, **options) for each in (by_tiles, by_tracing)
    )
    assert_alike(tiles, tracing, *((1e-4, 2e-3) if dtype == torch.float32 else (1e-11, 1e-9)))


@pytest.mark.parametrize("coefficients", [1, 9, 16])
def test_a_batch_of_views(device, dtype, coefficients):
    tensors = cloud(60, coefficients, size=0.2, density=10.0) + cameras((19, 21), 2)
    assert_tiles_match_tracing(tensors, device, dtype, resolution=(19, 21), min_transmittance=0.01)


@pytest.mark.parametrize(
    ("lens", "coefficients", "fov"),
    [
        ("opencv", [-0.2, 0.05, 0.01, -0.02], 70),
        ("opencv", [0.3, 0.1, 0, 0, 0.02, 0.1, 0.05, 0.01], 90),
        ("fisheye", [0.02, -0.003, 0, 0], 90),
        ("fisheye", [0.0], 152),
    ],
)
def test_lenses_and_jitter_from_inside_the_scene(device, lens, coefficients, fov):
    size = (24, 32)
    assert_tiles_match_tracing(
        cloud(150, size=0.15, spread=0.8) + cameras(size, distance=0.2, fov=fov),
        device,
        torch.float64,
        resolution=size,
        lens=lens,
        lens_coefficients=torch.tensor([coefficients]),
        jitter=3 * torch.rand(1, *size, 2) - 1.5,
    )


@pytest.mark.parametrize("size", [(1, 1), (7, 13), (1, 200), (130, 2)])
def test_awkward_image_sizes(device, size):
    assert_tiles_match_tracing(cloud(30) + cameras(size), device, resolution=size)


@pytest.mark.parametrize("distance", [0.05, 3, 3000])
def test_no_hit_on_a_disc_or_a_needle_is_culled(device, distance):
    size = (32, 32)
    scene = cloud(300, density=1e-3)
    scene[1] = 10 ** (-5 * torch.rand(300, 3) ** 2)
    tensors = [t.to(device) for t in scene + cameras(size, 1, distance, min(100, 120 / distance))]
    tiles, tracing = (
        each(*tensors, resolution=size, count_events=True) for each in (by_tiles, by_tracing)
    )
    assert tracing.ray_events.sum() > 2000
    assert torch.equal(tiles.ray_events, tracing.ray_events)
    assert torch.equal(tiles.touch_counts[0], tracing.touch_counts)


def test_more_overlap_than_any_queue_or_hit_cache_holds(device):
    scene = cloud(600, 4, size=1.5, density=0.01, spread=0.1)
    assert_tiles_match_tracing(scene + cameras((5, 9)), device, resolution=(5, 9), tmax=3.9)


def test_more_candidates_than_the_lists_have_room_for(device):
    depths = torch.linspace(0, 1, 1500)[:, None] * torch.tensor([0, 0, 1e-3])
    scene = spheres(depths, torch.linspace(1.5, 2.5, 1500), 1e-3)
    tensors = scene + cameras((1, 320), fov=0.1)
    assert_tiles_match_tracing(tensors, device, resolution=(1, 320), tmax=0.55)


def test_a_whole_scene_in_a_few_pixels(device):
    tensors = cloud(6000, size=0.1) + cameras((12, 12), distance=20)
    assert_tiles_match_tracing(tensors, device, resolution=(12, 12))


def test_near_and_far_surfaces_in_one_queue(device):
    scene = cloud(40, size=1.0, density=0.02, spread=1.0)
    scene[1] *= 10 ** torch.linspace(-1, 3, 40)[:, None]
    scene[3] /= scene[1].amax(-1)
    assert_tiles_match_tracing(scene + cameras((8, 8), distance=0.1), device, resolution=(8, 8))


def test_orthographic_views(device, dtype):
    poses, _ = cameras((9, 10), 2)
    tensors = [*cloud(30, 4), poses, torch.tensor([[4.0, 5, 5, 4]] * 2)]
    tmax = 2.5 + torch.rand(2, 9, 10)
    assert_tiles_match_tracing(
        tensors, device, dtype, resolution=(9, 10), lens="orthographic", tmax=tmax
    )


def test_an_orthographic_screen_probe_gets_the_gradient_of_a_move_by_a_pixel(device):
    means, *rest = (each.to(device) for each in (*cloud(5), cameras((9, 10))[0]))
    intrinsics = torch.tensor([[4.0, 5, 5, 4]], device=device)
    probe = torch.empty(1, 5, 2, device=device, requires_grad=True)
    options = {"lens": "orthographic", "screen_probe": probe}
    color = render_ellipsoids(means.requires_grad_(), *rest, intrinsics, (9, 10), **options).color
    (color * torch.rand_like(color)).sum().backward()
    expected = means.grad @ rest[-1][0, :2, :3].T / intrinsics[:, :2]
    torch.testing.assert_close(probe.grad[0], expected, rtol=1e-4, atol=1e-4)


def test_bounds_per_pixel(device):
    def bounded(draw):
        return lambda *t: draw(*t[:7], resolution=(9, 10), tmin=t[7], tmax=t[8])

    tmax = (3 + torch.rand(1, 9, 10)).where(torch.rand(1, 9, 10) > 0.2, torch.inf)
    tensors = [*cloud(30), *cameras((9, 10)), 2.5 + torch.rand(1, 9, 10), tmax]
    tiles, tracing = (differentiated(bounded(f), tensors, device) for f in (by_tiles, by_tracing))
    assert_alike(tiles, tracing)


def test_gradients_match_finite_differences(device):
    def draw(*tensors):
        options = {"lens": "opencv", "lens_coefficients": tensors[7], "shading": "primitive"}
        return render_ellipsoids(*tensors[:7], (4, 5), min_transmittance=0, **options)[:4]

    tensors = [*cloud(4, 4, size=0.8), *cameras((4, 5), 2), 0.05 * torch.randn(2, 4)]
    leaves = [each.to(device, torch.float64).requires_grad_() for each in tensors]
    assert torch.autograd.gradcheck(draw, leaves, fast_mode=True, nondet_tol=1e-10)


@pytest.mark.parametrize("degree", [0, 2, 3])
def test_shading_is_the_softplus_of_the_harmonics_towards_the_mean(device, degree):
    def plain(means, features, viewpoints):
        basis = reference.harmonics(
            torch.nn.functional.normalize(means - viewpoints[:, None], dim=-1)
        )
        used = (degree + 1) ** 2
        colors = 0.5 + torch.einsum("npk,pkc->npc", basis[..., :used], features[:, :used])
        return [(torch.nn.functional.softplus(colors, 10)[:, :, None] - 0.5) * 2 * torch.pi**0.5]

    tensors = [torch.randn(50, 3), torch.randn(50, 16, 3), torch.randn(2, 3)]
    found = differentiated(lambda *t: [shade_ellipsoids(*t, degree=degree)], tensors, device)
    for a, b in zip(found, differentiated(plain, tensors, dtype=torch.float64), strict=True):
        torch.testing.assert_close(a, b.float(), rtol=1e-4, atol=1e-4)


def test_shading_widens_16_bit_points_before_it_subtracts_them(device):
    tensors = [
        torch.randn(shape, device=device).bfloat16() for shape in ((50, 3), (50, 16, 3), (2, 3))
    ]
    assert torch.equal(shade_ellipsoids(*tensors), shade_ellipsoids(*(t.float() for t in tensors)))


def test_the_screen_gradient_is_that_of_a_move_by_one_pixel(device):
    size = (10, 12)
    scene, (poses, intrinsics) = ([t.to(device) for t in x] for x in (cloud(), cameras(size, 2)))
    probe = torch.zeros(2, 12, 2, device=device, requires_grad=True)
    render_ellipsoids(*scene, poses, intrinsics, size, screen_probe=probe).color.sum().backward()

    for view, (pose, (fx, fy, cx, cy)) in enumerate(zip(poses, intrinsics.tolist(), strict=True)):
        means = scene[0].clone().requires_grad_()
        origins, directions = camera_rays(pose[None], intrinsics[view, None], size)
        lens = torch.tensor([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
        traced_probe = torch.zeros(12, 2, device=device, requires_grad=True)
        trace_ellipsoids(
            means,
            *scene[1:],
            origins.expand_as(directions),
            directions,
            screen_probe=traced_probe,
            projections=(lens.to(device) @ pose).T[None],
        ).color.sum().backward()
        depths = scene[0] @ pose[2, :3] + pose[2, 3]
        expected = depths[:, None] * (means.grad @ pose[:2, :3].T) / intrinsics[view, :2]
        assert expected.abs().max() > 0.1
        torch.testing.assert_close(probe.grad[view], expected, rtol=1e-3, atol=1e-4)
        torch.testing.assert_close(traced_probe.grad, expected, rtol=1e-3, atol=1e-4)
