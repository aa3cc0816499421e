"""`render_gaussians` against the reference, finite differences and values worked out by hand."""

import math

import pytest
import torch

from backlit.torch import render_gaussians
from gaussians import reference
from gaussians.scenes import (
    IMAGES,
    LENSES,
    PER_SPLAT,
    SIZE,
    ahead,
    assert_alike,
    assert_follows_reference,
    cameras,
    cloud,
    differentiated,
    moved,
)


@pytest.mark.parametrize("antialiased", [False, True])
@pytest.mark.parametrize("lens", LENSES)
def test_every_lens(device, dtype, lens, antialiased):
    options = {"background": torch.rand(2, 3), "depth": "linear", "antialiased": antialiased}
    assert_follows_reference(cloud(degree=3) | cameras(2, lens) | options, device, dtype)


@pytest.mark.parametrize(("degree", "stored"), [(0, 0), (0, 3), (1, 1), (2, 3), (3, 4), (4, 4)])
def test_harmonics_up_to_the_degree_asked_for(device, dtype, degree, stored):
    assert_follows_reference(cloud(degree=stored) | cameras(2) | {"degree": degree}, device, dtype)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7, 40])
def test_any_number_of_features(device, dtype, channels):
    options = {"background": torch.rand(2, channels), "depth": "linear"}
    assert_follows_reference(cloud(channels=channels) | cameras(2) | options, device, dtype)


@pytest.mark.parametrize(("degree", "shape"), [(None, (3,)), (None, (5,)), (2, (9, 3))])
def test_features_for_each_view(device, degree, shape):
    features = {"features": torch.randn(3, 20, *shape), "degree": degree}
    assert_follows_reference(cloud() | cameras(3) | features, device)


@pytest.mark.parametrize(
    "options",
    [
        {"depth": "inverse"},
        {"near": 2.8, "far": 3.3},
        {"blur": 0.0},
        {"blur": 2.0, "antialiased": True, "min_compensation": 0.4},
        {"min_radius": 4},
        {"max_alpha": 0.5},
    ],
    ids=lambda options: "-".join(options),
)
def test_options(device, dtype, options):
    arguments = cloud() | cameras()
    assert_follows_reference(arguments | options, device, dtype)
    with pytest.raises(AssertionError):
        assert_alike(differentiated(arguments | options, device), differentiated(arguments, device))


@pytest.mark.parametrize("antialiased", [False, True])
def test_covariances_are_read_from_the_upper_triangle(device, dtype, antialiased):
    scene = cloud()
    covariances = reference.covariances_of(scene["scales"], scene["quats"])
    covariances += torch.randn(20, 3, 3).tril(-1)
    shape = {"scales": None, "quats": None, "covariances": covariances, "antialiased": antialiased}
    assert_follows_reference(scene | cameras() | shape, device, dtype)


def test_splats_behind_max_depth_are_left_out(device, dtype):
    limit = 2 + 2 * torch.rand(2, *SIZE)
    limit[0, :3] = math.inf
    options = {"max_depth": limit, "depth": "linear", "background": torch.rand(2, 3)}
    assert_follows_reference(cloud() | cameras(2) | options, device, dtype)


def test_a_pose_need_not_be_rigid(device, dtype):
    views = cameras(2)
    views["world_to_camera"][:, :3] += 0.2 * torch.randn(2, 3, 4)
    assert_follows_reference(cloud(degree=2) | views, device, dtype)


@pytest.mark.parametrize("lens", ["pinhole", "opencv"])
def test_large_splats_beside_the_picture_have_a_clamped_jacobian(device, dtype, lens):
    views = cameras(1, lens) | {"world_to_camera": torch.eye(4)[None]}
    means = torch.tensor([[2.0, 0, 2], [-2, 0.1, 2.1], [0, 1.4, 2.2], [-1.9, -1.5, 2.3]])
    assert_follows_reference(cloud(4, size=0.7) | views | {"means": means}, device, dtype)


def test_a_fisheye_is_smooth_through_its_axis(device, dtype):
    views = cameras(1, "fisheye") | {"world_to_camera": torch.eye(4)[None]}
    means = torch.tensor([[x, -x, 2 + i / 9] for i, x in enumerate([0, 1e-7, 1e-3, 3e-2, 0.3])])
    assert_follows_reference(cloud(5) | views | {"means": means}, device, dtype)


@pytest.mark.parametrize(("count", "opacity"), [(60, 1), (700, 0.03)], ids=["opaque", "haze"])
def test_deep_stacks(device, dtype, count, opacity):
    scene = cloud(count, size=0.6, spread=0.3)
    scene["opacities"] *= opacity
    options = {"background": torch.rand(1, 3), "depth": "linear"}
    assert_follows_reference(scene | cameras(resolution=(9, 18)) | options, device, dtype)


def test_many_tiles(device):
    scene = cloud(40)
    scene["scales"] *= torch.logspace(-1.5, 0.7, 40)[:, None]
    assert_follows_reference(scene | cameras(resolution=(70, 150)), device)


def test_needles_keep_their_digits(device):
    """The reference itself, in float32, is twenty times further off than is allowed here."""
    scene = cloud(6)
    scene["scales"] = torch.tensor([10, 1e-3, 1e-3]).repeat(6, 1)
    assert_follows_reference(scene | cameras(), device)


@pytest.mark.parametrize("antialiased", [False, True])
@pytest.mark.parametrize("lens", LENSES)
def test_gradients_of_every_input_match_finite_differences(device, lens, antialiased):
    options = {"background": torch.rand(2, 3), "depth": "linear", "antialiased": antialiased}
    arguments = cloud(4, degree=2, size=0.4) | cameras(2, lens, (6, 7)) | options
    arguments = moved(arguments, device, torch.float64)
    tensors = {k: v.requires_grad_() for k, v in arguments.items() if torch.is_tensor(v)}

    def images(*values):
        result = render_gaussians(**arguments | dict(zip(tensors, values, strict=True)))
        return tuple(getattr(result, name) for name in IMAGES)

    assert all(each.any() for each in differentiated(arguments, device).values())
    tolerances = {"eps": 1e-7, "atol": 1e-6, "rtol": 1e-5, "nondet_tol": 1e-10}
    assert torch.autograd.gradcheck(images, (*tensors.values(),), fast_mode=True, **tolerances)


@pytest.mark.parametrize("lens", LENSES)
def test_what_each_view_reports_of_each_splat(device, lens):
    arguments = moved(cloud(60, spread=0.9) | cameras(2, lens), "cpu", torch.float64)
    arguments["opacities"][:5] = torch.tensor([0, 0.0039, 0.004, 1, 3])
    found = render_gaussians(**moved(arguments, device, torch.float64))
    for view, expected in enumerate(reference.render_gaussians(**arguments).projected):
        seen = expected.radii.any(-1)
        assert 0 < seen.sum() < 58
        torch.testing.assert_close(found.radii[view].cpu(), expected.radii)
        torch.testing.assert_close(found.means2d[view].cpu()[seen], expected.means2d[seen])
        torch.testing.assert_close(found.depths[view].cpu()[seen], expected.depths[seen])


@pytest.mark.parametrize("channels", [3, 40])
def test_screen_space_gradients_signed_and_absolute(device, channels):
    arguments = moved(cloud(channels=channels) | cameras(2), "cpu", torch.float64)
    arguments["means"].requires_grad_()
    weights = torch.randn(2, *SIZE, channels, dtype=torch.float64)
    expected = reference.render_gaussians(**arguments)
    (expected.color * weights).sum().backward()
    per_pixel = torch.stack([each.grad for each in expected.offsets])

    probe = torch.zeros(2, 20, 2, dtype=torch.float64, device=device, requires_grad=True)
    found = render_gaussians(**moved(arguments, device, torch.float64), absolute_probe=probe)
    found.means2d.retain_grad()
    (found.color.cpu() * weights).sum().backward()
    torch.testing.assert_close(found.means2d.grad.cpu(), per_pixel.sum((2, 3)))
    torch.testing.assert_close(probe.grad.cpu(), per_pixel.abs().sum((2, 3)))


def test_a_batch_equals_a_loop(device, dtype):
    def looped(world_to_camera, intrinsics, lens_coefficients, background, **rest):
        per_view = zip(world_to_camera, intrinsics, lens_coefficients, background, strict=True)
        names = ("world_to_camera", "intrinsics", "lens_coefficients", "background")
        views = [
            render_gaussians(**rest, **{k: v[None] for k, v in zip(names, each, strict=True)})
            for each in per_view
        ]
        joined = {name: torch.cat([getattr(each, name) for each in views]) for name in IMAGES}
        return views[0]._replace(**joined)

    options = {"background": torch.rand(3, 3), "depth": "linear"}
    arguments = cloud(degree=1) | cameras(3, "opencv") | options
    found, expected = (
        differentiated(arguments, device, dtype, each) for each in (render_gaussians, looped)
    )
    assert all(torch.equal(found[name], expected[name]) for name in IMAGES)
    assert_alike(found, expected, dtype)


def test_the_order_of_the_splats_changes_no_pixel(device):
    arguments = moved(cloud(200) | cameras(), device)
    order = torch.randperm(200)
    shuffled = arguments | {name: arguments[name][order] for name in PER_SPLAT}
    assert torch.equal(render_gaussians(**arguments).color, render_gaussians(**shuffled).color)


def middle(arguments, device):
    return render_gaussians(**moved(arguments, device)).color[0, 4, 4].tolist()


def test_one_splat_by_hand(device):
    result = render_gaussians(
        **moved(ahead([[0, 0, 2]], 0.2, 0.8, [[0.5]]), device), depth="linear"
    )
    alpha = 0.8 * math.exp(-0.5 * (1 + 4) / (1 + 0.3))
    found = [float(each[0, 5, 6]) for each in (result.opacity, result.color, result.depth)]
    assert found == pytest.approx([alpha, 0.5 * alpha, 2 * alpha], rel=1e-5)
    assert result.radii.tolist() == [[[4, 4]]]


def test_equal_depths_go_by_index_and_all_32_bits_count(device):
    nearer = float(torch.tensor(2.0).nextafter(torch.tensor(0.0)))
    points = [[0, 0, 2], [0, 0, 2], [0, 0, nearer]]
    found = middle(ahead(points, 0.2, 0.5, torch.eye(3)), device)
    assert found == pytest.approx([0.25, 0.125, 0.5])


def test_the_splat_that_would_fill_a_pixel_is_dropped_with_all_behind_it(device):
    points = [[0, 0, 1], [0, 0, 2], [0, 0, 3]]
    found = middle(ahead(points, 0.2, [0.95, 1, 0.5], torch.eye(3)), device)
    assert found == pytest.approx([0.95, 0, 0])


def test_negative_depths_come_first_and_in_order(device):
    arguments = ahead([[0, 0, 1], [0, 0, -1], [0, 0, -2]], 0.2, 0.5, torch.eye(3))
    found = middle(arguments | {"lens": "orthographic", "near": -5}, device)
    assert found == pytest.approx([0.125, 0.25, 0.5])


def test_a_clamped_alpha_passes_no_gradient(device):
    arguments = ahead([[0.01, 0, 2]], 5, 2.0, [[1.0]], resolution=(3, 3))
    found = differentiated(arguments, device)
    assert found["features"].all()
    assert not any(found[name].any() for name in ("means", "scales", "opacities"))


def test_gradients_keep_their_digits_where_little_light_is_left(device):
    """A backward pass that starts from 1 − opacity has three digits of a transmittance of 1e-4."""
    points = [[0, 0, 1 + i] for i in range(4)]
    arguments = moved(ahead(points, 0.5, 0.895, torch.ones(4, 1)), device)
    features = arguments["features"].requires_grad_()
    render_gaussians(**arguments).color[0, 4, 4, 0].backward()
    assert features.grad[:, 0].tolist() == pytest.approx([0.895 * 0.105**i for i in range(4)], 1e-5)
