"""Empty, broken, crowded, strided and repeated input."""

import pytest
import torch

from backlit import ArgumentError
from backlit.torch import render_gaussians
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

NAN, INF = torch.nan, torch.inf


def joined(first, second):
    return first | {name: torch.cat([first[name], second[name]]) for name in PER_SPLAT}


@pytest.mark.parametrize("degree", [None, 3])
@pytest.mark.parametrize("count", [0, 3])
def test_nothing_in_view_gives_the_background(device, count, degree):
    views, background = cameras(), torch.rand(1, 3)
    behind = 2 * views["world_to_camera"][0].inverse()[:3, 3].repeat(count, 1)
    options = {"means": behind, "background": background, "depth": "inverse"}
    found = differentiated(cloud(count, degree) | views | options, device)
    assert torch.equal(found.pop("color"), background.expand(1, *SIZE, 3))
    assert found.pop("background").all()
    assert not any(each.any() for each in found.values())


@pytest.mark.parametrize(("views", "resolution"), [(0, SIZE), (1, (0, 5)), (1, (5, 0))])
def test_no_pixels_give_zero_gradients(device, views, resolution):
    arguments = cloud(degree=1) | cameras() | {"resolution": resolution}
    arguments |= {name: arguments[name][:views] for name in ("world_to_camera", "intrinsics")}
    found = differentiated(arguments, device)
    assert found["color"].shape == (views, *resolution, 3)
    assert not any(each.any() for each in found.values())


@pytest.mark.parametrize("resolution", [(1, 1), (7, 13), (1, 4096), (4096, 1)])
def test_awkward_sizes(device, resolution):
    points = torch.randn(8, 3) * torch.tensor([0.1, 0.1, 0.3]) + torch.tensor([0, 0, 2])
    arguments = ahead(points, torch.logspace(-1, 2, 8), 0.4, torch.rand(8, 3), resolution)
    arguments |= {"quats": torch.randn(8, 4), "scales": arguments["scales"] * torch.rand(8, 3)}
    assert_follows_reference(arguments, device)


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize("antialiased", [False, True])
def test_broken_splats_are_culled_and_the_rest_unchanged(device, lens, antialiased):
    faults = [(name, value) for name in PER_SPLAT[:4] for value in (NAN, INF, -INF)]
    faults += [("opacities", 0.0), ("opacities", -1.0)]
    good, bad = cloud(degree=1), cloud(len(faults) + 1, 1, spread=0.1)
    for row, (name, value) in enumerate(faults):
        bad[name][row].view(-1)[-1] = value
    bad["quats"][-1] = 0
    bad["features"][0] = NAN

    rest = cameras(1, lens) | {"antialiased": antialiased, "depth": "linear"}
    found = differentiated(joined(good, bad) | rest, device)
    assert not any(found[name][20:].any() for name in PER_SPLAT)
    found |= {name: found[name][:20] for name in PER_SPLAT}
    assert_alike(found, differentiated(good | rest, device))


@pytest.mark.parametrize("channels", [3, 5])
def test_a_colour_that_is_not_finite_spoils_no_pixel_beyond_its_splat(device, channels):
    arguments = ahead([[0, 0, 2], [0.5, 0.5, 3]], 0.1, 0.5, torch.ones(2, channels), (33, 33))
    clean = render_gaussians(**moved(arguments | {"opacities": torch.tensor([0.5, 0])}, device))
    arguments["features"][0] = NAN
    color = render_gaussians(**moved(arguments, device)).color
    assert color[clean.opacity == 0].isfinite().all()


def test_a_broken_camera_spoils_only_its_own_view(device):
    arguments = cloud(degree=1) | cameras(4)
    poses, intrinsics = arguments["world_to_camera"], arguments["intrinsics"]
    first = {"world_to_camera": poses[:1], "intrinsics": intrinsics[:1]}
    alone = differentiated(arguments | first, device)
    poses[1, 0, 0], poses[2], intrinsics[3, 0] = NAN, 0, INF
    found = differentiated(arguments, device)
    assert torch.equal(found["color"][:1], alone["color"])
    assert not found["opacity"][1:].any()
    assert all(each.isfinite().all() for each in found.values())


@pytest.mark.parametrize("antialiased", [False, True])
def test_flat_splats_seen_edge_on_lines_and_points(device, antialiased):
    arguments = ahead([[0, 0, 2 + i] for i in range(4)], 1, 0.5, torch.rand(4, 3))
    arguments["scales"] = torch.tensor([[0.0, 1, 1], [1, 0, 0], [0, 0, 0], [1, 1, 0]])
    found = differentiated(arguments | {"antialiased": antialiased}, device)
    assert all(each.isfinite().all() for each in found.values())
    assert found["features"].all(1).tolist() == [not antialiased] * 3 + [True]


@pytest.mark.parametrize("scale", [1e-42, 1e-20, 1e6, 1e12, 1e18, 1e30])
@pytest.mark.parametrize("antialiased", [False, True])
def test_extreme_sizes_stay_finite(device, scale, antialiased):
    arguments = ahead([[0, 0, 2], [0, 0, 3]], [scale, 1], 0.5, torch.rand(2, 3))
    found = differentiated(arguments | {"antialiased": antialiased}, device)
    assert all(each.isfinite().all() for each in found.values())
    assert (render_gaussians(**moved(arguments, device)).radii >= 0).all()


def test_a_splat_with_a_radius_beyond_int32_covers_the_picture(device):
    result = render_gaussians(**moved(ahead([[0, 0, 1]], 1e7, 0.5, [[1.0]], focal=100), device))
    assert torch.equal(result.opacity, torch.full_like(result.opacity, 0.5))
    assert (result.radii > 0).all()


def test_a_splat_at_the_camera_is_culled_without_a_near_plane(device):
    arguments = cloud(3, degree=1) | cameras() | {"world_to_camera": torch.eye(4)[None], "near": 0}
    arguments["means"] = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 0, 2]])
    found = differentiated(arguments, device)
    assert all(each.isfinite().all() for each in found.values())
    assert found["opacities"].bool().tolist() == [False, False, True]


@pytest.mark.parametrize("count", [5000, pytest.param(200_000, marks=pytest.mark.large)])
def test_nothing_is_dropped_from_a_crowd_in_one_pixel(device, count):
    """All are too faint to be drawn in the middle, but for a thousand from all through the list."""
    points = torch.tensor([0.0, 0, 1]) * (1 + torch.randperm(count)[:, None])
    points[:, 0] = 0.2 * points[:, 2]
    points[:: count // 1000, 0] = 0
    arguments = moved(ahead(points, 0, 0.005, torch.ones(count, 1)), device, torch.float64)
    features = arguments["features"].requires_grad_()
    result = render_gaussians(**arguments)
    result.color[0, 4, 4, 0].backward()
    assert result.opacity[0, 4, 4].item() == pytest.approx(1 - 0.995**1000, rel=1e-6)
    assert torch.equal(features.grad[:, 0].cpu() > 0, points[:, 0] == 0)


@pytest.mark.parametrize(
    ("count", "side"),
    [
        (300, 64),
        pytest.param(1500, 1024, marks=pytest.mark.large),
    ],
)
def test_nothing_is_dropped_when_every_splat_covers_every_tile(device, count, side):
    points = torch.tensor([0.0, 0, 1]) * (1 + torch.rand(count, 1))
    arguments = moved(ahead(points, 1e6, 0.005, torch.ones(count, 1), (side, side)), device)
    features = arguments["features"].requires_grad_()
    result = render_gaussians(**arguments)
    result.color.mean().backward()
    expected = torch.full_like(result.opacity, 1 - 0.995**count)
    torch.testing.assert_close(result.opacity, expected, rtol=1e-4, atol=0)
    weights = 0.005 * 0.995 ** points[:, 2].argsort(stable=True).argsort()
    torch.testing.assert_close(features.grad[:, 0].cpu(), weights, rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("count", "side"), [(300, 50), pytest.param(500_000, 4096, marks=pytest.mark.large)]
)
def test_a_whole_image_agrees_with_its_strips(device, count, side):
    """Orthographic, since a perspective's Jacobian is clamped by the size of the picture."""

    def in_strips(intrinsics, resolution, **rest):
        strips = [
            render_gaussians(
                intrinsics=intrinsics - intrinsics.new_tensor([0, 0, 0, top]),
                resolution=(bottom - top, side),
                **rest,
            )
            for top, bottom in ((0, side // 3), (side // 3, side))
        ]
        whole = {name: torch.cat([getattr(s, name) for s in strips], 1) for name in IMAGES[:2]}
        return strips[0]._replace(**whole)

    arguments = cloud(count, size=count**-0.5) | cameras(1, "orthographic", (side, side))
    found, expected = (
        differentiated(arguments, device, torch.float64, each)
        for each in (in_strips, render_gaussians)
    )
    assert_alike(found, expected, torch.float64)


@pytest.mark.large
def test_splats_after_2_to_the_24_others(device):
    def padded(**arguments):
        nothing = {k: arguments[k].new_zeros(2**24, *arguments[k].shape[1:]) for k in PER_SPLAT}
        return render_gaussians(**joined(arguments | nothing, arguments))

    arguments = cloud(3) | cameras()
    assert_alike(
        differentiated(arguments, device, render=padded), differentiated(arguments, device)
    )


def test_a_nan_gradient_reaches_the_splats_at_its_pixel_and_none_far_away(device):
    arguments = moved(ahead([[0, 0, 1], [3, 0, 1]], 0.1, 0.5, torch.ones(2, 3), (9, 80)), device)
    opacities = arguments["opacities"].requires_grad_()
    opacity = render_gaussians(**arguments).opacity
    (opacity.sum() + NAN * opacity[0, 4, 40]).backward()
    assert opacities.grad[0].isnan()
    assert opacities.grad[1] > 0


@pytest.mark.parametrize("scene", [{"degree": 2}, {"channels": 7}], ids=str)
def test_deterministic_mode_gives_the_same_bits_with_any_thread_count(device, scene):
    options = {"background": torch.rand(2, scene.get("channels", 3)), "depth": "linear"}
    arguments = cloud(150, size=0.3, **scene) | cameras(2, "opencv", (40, 70)) | options
    usual = differentiated(arguments, device)
    threads, runs = torch.get_num_threads(), []
    torch.use_deterministic_algorithms(True)
    try:
        for count in (1, 3, 3):
            torch.set_num_threads(count)
            runs.append(differentiated(arguments, device))
    finally:
        torch.use_deterministic_algorithms(False)
        torch.set_num_threads(threads)
    assert all(torch.equal(run[name], runs[0][name]) for run in runs for name in usual)
    assert_alike(runs[0], usual)


def test_sizes_past_the_limits_are_refused_before_anything_is_copied(device):
    arguments = moved(cloud(1) | cameras(), device)
    endless = {k: arguments[k].expand(2**40, *arguments[k].shape[1:]) for k in PER_SPLAT}
    with pytest.raises(ArgumentError, match="limit"):
        render_gaussians(**arguments | endless)
    with pytest.raises(ArgumentError, match="`height` must be from 0 to"):
        render_gaussians(**arguments | {"resolution": (2**26, 2**26)})


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"opacities": torch.zeros(20, 1)}, "opacities"),
        ({"scales": torch.zeros(20, 3).double()}, "scales"),
        ({"scales": None}, "scales"),
        ({"covariances": torch.zeros(20, 6)}, "covariances"),
        ({"features": torch.zeros(19, 5)}, "features"),
        ({"features": torch.zeros(20, 4, 3), "degree": 2}, "degree"),
        ({"features": torch.zeros(20, 36, 3), "degree": 5}, "degree"),
        ({"features": torch.zeros(20, 4, 3), "degree": -1}, "degree"),
        ({"background": torch.zeros(1, 4)}, "background"),
        ({"max_depth": torch.zeros(SIZE)}, "max_depth"),
        ({"intrinsics": torch.zeros(2, 4)}, "intrinsics"),
        ({"depth": "median"}, "depth"),
        ({"lens": "wide"}, "lens"),
        ({"lens_coefficients": torch.zeros(1, 4)}, "lens"),
        ({"near": NAN}, "near"),
        ({"blur": -1}, "blur"),
        ({"max_alpha": 1.5}, "max_alpha"),
        ({"resolution": (3, -1)}, "width"),
        ({"resolution": (3,)}, "resolution"),
    ],
)
def test_bad_arguments_are_named(change, named):
    with pytest.raises(ArgumentError, match=f"`{named}`"):
        render_gaussians(**cloud() | cameras() | change)


@pytest.mark.cuda
def test_a_graph_replays_with_splats_that_have_moved_and_grown():
    arguments = moved(cloud(200, 1, size=0.01) | cameras(2, resolution=(100, 200)), "cuda")
    scene = [arguments[name].requires_grad_() for name in PER_SPLAT]

    def step():
        color = render_gaussians(**arguments).color
        return color.detach(), *torch.autograd.grad(color.square().mean(), scene)

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    grown = cloud(200, 1, size=0.8)
    for name in PER_SPLAT:
        arguments[name].detach().copy_(grown[name])
    graph.replay()
    torch.testing.assert_close(captured, step())
