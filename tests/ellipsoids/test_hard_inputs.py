"""Empty, broken, strided and repeated input, for every way of drawing."""

import pytest
import torch

from backlit import ArgumentError
from backlit.compat import ever
from backlit.torch import (
    build_bvh,
    camera_rays,
    ellipsoid_bounds,
    render_ellipsoids,
    shade_ellipsoids,
    trace_ellipsoids,
)
from ellipsoids.scenes import (
    assert_alike,
    by_tiles,
    by_tracing,
    cameras,
    cloud,
    differentiated,
    rays,
    spheres,
)

SIZE = (9, 11)
NAN, INF = torch.nan, torch.inf


@pytest.fixture(params=[by_tiles, by_tracing])
def draw(request):
    return lambda *tensors, **options: request.param(*tensors, **{"resolution": SIZE, **options})


def by_ever(*tensors, resolution):
    origins, directions = camera_rays(*tensors[5:], resolution)
    origins = origins[:, None, None].expand_as(directions)
    result = ever.trace_rays(*tensors[:5], origins.reshape(-1, 3), directions.reshape(-1, 3))
    result = result.view(*directions.shape[:-1], 5)
    return result[..., :3], result[..., 3], 0 * result[..., 3], result[..., 4]


#: For the tests that use none of the native options.
with_ever = pytest.mark.parametrize("draw", [by_tiles, by_tracing, by_ever], indirect=True)


@with_ever
@pytest.mark.parametrize("count", [0, 3])
def test_nothing_in_view_gives_zeros(device, draw, count):
    poses, intrinsics = cameras(SIZE)
    behind = 2 * poses[0].inverse()[:3, 3].expand(count, 3)
    results = differentiated(draw, [*spheres(behind, 1, 1), poses, intrinsics], device)
    assert results[0].shape == (1, *SIZE, 3)
    assert not any(each.any() for each in results)


@with_ever
@pytest.mark.parametrize(("views", "size"), [(0, SIZE), (1, (0, 5))])
def test_no_rays_give_zero_gradients(device, draw, views, size):
    tensors = cloud() + [each[:views] for each in cameras(SIZE)]
    results = differentiated(draw, tensors, device, resolution=size)
    assert results[1].shape == (views, *size)
    assert not any(each.any() for each in results)


@with_ever
def test_broken_primitives_are_skipped_and_the_rest_unchanged(device, draw):
    faults = [(part, value) for part in range(5) for value in (NAN, INF, -INF)]
    faults += [(1, 0.0), (1, -1.0), (3, -1.0)]
    good, bad = cloud(coefficients=4), cloud(len(faults) + 1, 4)
    for row, (part, value) in enumerate(faults):
        bad[part][row].view(-1)[-1] = value
    bad[2][-1] = 0

    mixed = [torch.cat(pair) for pair in zip(good, bad, strict=True)]
    found = differentiated(draw, mixed + cameras(SIZE), device)
    assert not any(each[12:].any() for each in found[4:9])
    found[4:9] = [each[:12] for each in found[4:9]]
    assert_alike(found, differentiated(draw, good + cameras(SIZE), device), 1e-6, 1e-5)


def test_a_broken_primitive_is_skipped_when_shaded_or_in_a_kept_tree(device):
    scene = [each.to(device) for each in cloud(coefficients=4)]
    tree = build_bvh(ellipsoid_bounds(*scene[:3]))
    scene[4][0, 2] = scene[0][1, 0] = scene[3][2] = NAN
    for draw, options in ((by_tiles, {"shading": "primitive"}), (by_tracing, {"bvh": tree})):
        results = differentiated(draw, scene + cameras(SIZE), device, resolution=SIZE, **options)
        assert all(each.isfinite().all() for each in results)
        assert not results[7][:3].any()


def test_broken_rays_meet_nothing(device):
    origins, directions = rays(8)
    origins[0, 0], origins[1, 1], directions[2, 2], directions[3] = NAN, INF, NAN, 0
    tmax = torch.tensor([9, 9, 9, 9, NAN, -1, 9, 9])
    results = differentiated(trace_ellipsoids, [*cloud(), origins, directions], device, tmax=tmax)
    assert all(each.isfinite().all() for each in results)
    assert (results[1] > 0).tolist() == [False] * 6 + [True] * 2


def test_a_broken_camera_spoils_only_its_own_view(device):
    scene, (poses, intrinsics) = cloud(), cameras(SIZE, 4)
    alone = differentiated(by_tiles, [*scene, poses[:1], intrinsics[:1]], device, resolution=SIZE)
    poses[1, 0, 0], poses[2], intrinsics[3, 0] = NAN, 0, 0
    found = differentiated(by_tiles, [*scene, poses, intrinsics], device, resolution=SIZE)
    torch.testing.assert_close(found[0][:1], alone[0])
    assert not found[1][1:].any()
    assert all(each.isfinite().all() for each in found[:9])


def test_shading_without_a_direction_or_a_primitive(device):
    means, *_, features = (each.to(device).requires_grad_() for each in cloud(3, 16))
    on_a_mean = means[:1].detach()
    for count in (0, 3):
        for colors in (
            shade_ellipsoids(means[:count], features[:count], on_a_mean)[0, :, 0],
            ever.eval_sh(means[:count], features[:count], on_a_mean, 3),
        ):
            gradients = torch.autograd.grad(colors.sum(), (means, features), materialize_grads=True)
            assert colors.shape == (count, 3)
            assert all(each.isfinite().all() for each in (colors, *gradients))
            assert gradients[1].flatten(1).any(1).sum() == count


@pytest.mark.parametrize(
    ("count", "side"), [(300, 20), pytest.param(200_000, 512, marks=pytest.mark.large)]
)
def test_a_whole_image_agrees_with_its_strips(device, count, side):
    def in_strips(*tensors, resolution):
        strips = []
        for top, bottom in ((0, side // 3), (side // 3, side)):
            intrinsics = tensors[6] - tensors[6].new_tensor([0, 0, 0, top])
            strips.append(render_ellipsoids(*tensors[:6], intrinsics, (bottom - top, side))[:4])
        return [torch.cat(parts, 1) for parts in zip(*strips, strict=True)]

    tensors = cloud(count, size=count**-0.5) + cameras((side, side))
    found, expected = (
        differentiated(draw, tensors, device, torch.float64, resolution=(side, side))
        for draw in (in_strips, by_tiles)
    )
    assert_alike(found, expected, 1e-9, 1e-7)


@with_ever
def test_an_unseen_primitive_gets_zeros_beside_one_in_a_corner(device, draw):
    poses, intrinsics = cameras(SIZE)
    origins, directions = camera_rays(poses, intrinsics, SIZE)
    means = origins + torch.tensor([[3], [-3]]) * directions[0, -1, -1]
    results = differentiated(draw, [*spheres(means, 0.05, 9), poses, intrinsics], device)
    assert results[1].nonzero().tolist() == [[0, SIZE[0] - 1, SIZE[1] - 1]]
    assert results[7][0] != 0
    assert not any(each[1].any() for each in results[4:9])


def test_sizes_past_the_limits_are_refused_before_anything_is_copied(device):
    scene, views = ([each.to(device) for each in part] for part in (cloud(1), cameras(SIZE)))
    endless = [each.expand(2**40, *each.shape[1:]) for each in scene]
    for draw in (by_tiles, by_tracing, by_ever):
        with pytest.raises(ArgumentError, match=f"the limit is {2**30}"):
            draw(*endless, *views, resolution=SIZE)
    with pytest.raises(ArgumentError, match=r"more than 2\^32 rays"):
        trace_ellipsoids(*scene, *[each.to(device).expand(2**40, 3) for each in rays(1)])


def test_an_image_that_no_memory_holds_leaves_the_next_call_right(device, draw):
    tensors = cloud() + cameras(SIZE)
    expected = differentiated(draw, tensors, device)
    with pytest.raises(RuntimeError, match="memory"):
        differentiated(draw, tensors, device, resolution=(2**26, 2**26))
    assert_alike(differentiated(draw, tensors, device), expected)


@pytest.mark.large
def test_primitives_after_2_to_the_24_others(device, draw):
    def padded(*tensors):
        scene = [torch.cat([t.new_zeros(2**24, *t.shape[1:]), t]) for t in tensors[:5]]
        return draw(*scene, *tensors[5:])

    tensors = cloud(3) + cameras(SIZE)
    assert_alike(differentiated(padded, tensors, device), differentiated(draw, tensors, device))


@with_ever
def test_extreme_sizes_stay_finite(device, draw):
    scene = spheres(torch.zeros(4, 3), [1e-30, 1e-42, 1e30, 1], [1e38, 1, 1e-38, 1e-42])
    assert all(
        each.isfinite().all() for each in differentiated(draw, scene + cameras(SIZE), device)[:3]
    )


def test_a_nan_gradient_reaches_only_the_primitives_on_its_ray(device, draw):
    scene = [each.to(device).requires_grad_() for each in cloud(30, size=0.2)]
    opacity = draw(*scene, *(each.to(device) for each in cameras(SIZE))).opacity
    pixel = opacity.detach() == opacity.max()
    (touched,) = torch.autograd.grad(opacity, scene[3], pixel.float(), retain_graph=True)
    (spoilt,) = torch.autograd.grad(opacity, scene[3], torch.where(pixel, NAN, 1.0))
    assert torch.equal(spoilt.isnan(), touched != 0)


def test_deterministic_mode_gives_the_same_bits_with_any_thread_count(device, draw):
    tensors = cloud(40) + cameras((16, 24))
    usual = differentiated(draw, tensors, device, resolution=(16, 24))
    threads, runs = torch.get_num_threads(), []
    torch.use_deterministic_algorithms(True)
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            runs.append(differentiated(draw, tensors, device, resolution=(16, 24)))
    finally:
        torch.use_deterministic_algorithms(False)
        torch.set_num_threads(threads)
    assert all(map(torch.equal, *runs))
    assert_alike(runs[0], usual, 0, 1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": torch.zeros(12, 5, 3)}, r"`features` must have shape \[P, 1 or 4 or 9"),
        ({"densities": torch.zeros(12, 1)}, r"`densities` must have shape \[P\]"),
        ({"scales": torch.zeros(12, 3).double()}, "`scales` must be float32"),
        ({"tmax": torch.zeros(9, 11)}, r"`tmax` must have shape \[N, H, W\]"),
        ({"tmin": -1.0}, "`tmin` must not be negative"),
        ({"tmax": NAN}, "`tmax` must be a number, but is nan"),
        ({"min_transmittance": 1}, r"`min_transmittance` must be in \[0, 1\)"),
        ({"lens": "wide"}, "`lens` must be one of"),
        ({"lens_coefficients": torch.zeros(1, 4)}, "need a `lens` other than pinhole"),
        ({"lens": "fisheye", "lens_coefficients": torch.zeros(1, 5)}, "the limit is 4"),
        ({"jitter": torch.zeros(1, 11, 9, 2)}, r"`jitter` must have shape \[N, H, W, 2\]"),
        ({"resolution": (3, -1)}, "`resolution` must be"),
    ],
)
def test_bad_arguments_are_named(change, message):
    names = ("means", "scales", "quats", "densities", "features", "world_to_camera", "intrinsics")
    arguments = dict(zip(names, cloud() + cameras(SIZE), strict=True), resolution=SIZE)
    with pytest.raises(ArgumentError, match=message):
        render_ellipsoids(**arguments | change)


def test_the_drop_in_names_a_bad_argument_as_ever_does():
    origins, directions = rays(4)
    with pytest.raises(ArgumentError, match=r"^trace_rays: `rayd` must have shape .* from `rayo`"):
        ever.trace_rays(*cloud(), origins, directions[:3])


@pytest.mark.cuda
def test_a_graph_replays_with_primitives_that_have_moved(draw):
    scene = [each.cuda().requires_grad_() for each in cloud(200, 4, size=0.1)]
    views = [each.cuda() for each in cameras(SIZE, 2)]

    def step():
        color = draw(*scene, *views).color
        return color.detach(), *torch.autograd.grad(color.square().sum(), scene)

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step()
    for each, moved in zip(scene, cloud(200, 4, size=0.6), strict=True):
        each.detach().copy_(moved)
    graph.replay()
    torch.testing.assert_close(captured, step())


@pytest.mark.cuda
@pytest.mark.large
@pytest.mark.parametrize(("count", "gigabytes"), [(5_000_000, 12), (20_000_000, 48)])
def test_millions_of_primitives_at_1080p_in_bounded_memory(count, gigabytes):
    size, radius = (1080, 1920), 0.004 * (5e6 / count) ** 0.5
    torch.cuda.reset_peak_memory_stats()
    with torch.device("cuda"):
        scene = [each.requires_grad_() for each in cloud(count, 16, radius, 0.3 / radius)]
    views = [each.cuda() for each in cameras(size)]
    result = render_ellipsoids(*scene, *views, size, shading="primitive")
    (result.color.sum() + result.distortion.sum()).backward()
    assert torch.cuda.max_memory_allocated() < gigabytes * 1e9
    assert all(each.grad.isfinite().all() and each.grad[-1000:].any() for each in scene)

    with torch.no_grad():
        traced = by_tracing(*scene, *views, resolution=size)
    torch.testing.assert_close(traced.depth, result.depth, rtol=0, atol=1e-3)
