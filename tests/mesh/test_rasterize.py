import itertools
import math

import pytest
import torch

import backlit.torch as bt
from backlit import ArgumentError
from mesh import reference, scenes


def ids_of(device, positions, triangles, size, **options):
    raster = bt.rasterize(positions.to(device), triangles.to(device), size, **options)
    return raster.triangle_id.cpu().long()


def flat(xy, z=0.0):
    return torch.cat([xy, torch.full_like(xy[..., :1], z), torch.ones_like(xy[..., :1])], -1)


@pytest.mark.parametrize(
    ("count", "radius"),
    [(300, 0.02), (100, 0.12), (40, 0.4), (20, 3.0), (150, 2.0)],
    ids=["small", "medium", "tiled", "large", "full tiles"],
)
def test_every_size_of_triangle_matches_the_reference(device, dtype, count, radius):
    positions, triangles = scenes.soup(count, radius)
    size = (96, 128)
    rasters = bt.rasterize_layers(positions.to(device, dtype), triangles.to(device), size, 3)
    want = reference.visible_layers(positions[0].double(), triangles, size)[:3]
    got = torch.cat([raster.triangle_id for raster in rasters]).cpu()
    assert (want[0] >= 0).any()
    assert torch.equal(got >= 0, want >= 0)
    # Where triangles cross, a pixel or two lie closer to the line than float32 depths can tell.
    assert (got != want).sum() <= 4


def test_values_and_gradients_match_the_reference(device, dtype):
    positions, triangles = scenes.soup(30, 0.5)
    (ours,), (plain,) = (scenes.leaves(*to, positions) for to in [(device, dtype), ("cpu", float)])
    raster = bt.rasterize(ours, triangles.to(device), (23, 31), derivatives=True)
    assert torch.equal(raster.mask, raster.triangle_id >= 0)
    want = reference.surface(plain[0], triangles, raster.triangle_id[0].cpu().long())
    got = [raster.barycentrics[0], raster.depth[0], raster.derivatives[0]]
    scenes.assert_same_function(got, [ours], want, [plain], scenes.tolerance_of(dtype))


@pytest.mark.parametrize("field", ["barycentrics", "depth", "derivatives"])
def test_gradients_match_finite_differences(device, field):
    positions, triangles, _ = scenes.ball(images=2)

    def function(positions):
        return getattr(
            bt.rasterize(positions, triangles.to(device), (16, 20), derivatives=True), field
        )

    scenes.check_finite_differences(function, scenes.leaves(device, float, positions))


def test_barycentrics_stay_precise_far_from_the_centre(device):
    size = (8, 6000)
    corner = torch.tensor([[5990.1, 2.2], [5991.9, 2.1], [5990.2, 3.8]]).double()
    positions = (1.7 * flat(2 * corner / torch.tensor(size[::-1]) - 1)).float()
    triangles = torch.tensor([[0, 1, 2]])
    raster = bt.rasterize(positions.to(device), triangles.to(device), size)
    want, _, _ = reference.surface(
        positions.double(), triangles, raster.triangle_id[0].cpu().long()
    )
    assert raster.mask.any()
    scenes.assert_close(raster.barycentrics[0], want, 1e-5)


@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
def test_the_scale_of_clip_space_does_not_matter(device, scale):
    positions, triangles, _ = scenes.ball()
    plain, scaled = (
        bt.rasterize(s * positions.to(device), triangles.to(device), (20, 20), derivatives=True)
        for s in (1, scale)
    )
    assert all(torch.equal(a, b) for a, b in zip(plain, scaled, strict=True))


def test_a_split_square_covers_each_pixel_once(device):
    """Its diagonal and its sides run through pixel centres, or within rounding of them."""
    square = torch.tensor([[1.5, 1.5], [6.5, 1.5], [6.5, 6.5], [1.5, 6.5]])
    positions = flat((square + 2**-14 * torch.randint(-1, 2, (8, 4, 2))) / 4 - 1)
    want = torch.zeros(8, 8, 8, dtype=torch.long)
    want[:, 1:6, 1:6] = 1
    orders = list(itertools.permutations(range(3)))
    halves = [
        [ids_of(device, positions, torch.tensor([half])[:, order], (8, 8)) + 1 for order in orders]
        for half in ([0, 1, 2], [0, 2, 3])
    ]
    assert all(torch.equal(a + b, want) for a, b in itertools.product(*halves))


@pytest.mark.parametrize("cells", [3, 12, 60])
def test_a_jittered_sheet_has_no_cracks_or_double_hits(device, dtype, cells):
    points, triangles = scenes.grid(cells, cells)
    positions = flat(2.6 * (points + 0.2 * (torch.rand_like(points) - 0.5) / cells) - 1.3)
    positions[:, 2] = torch.rand(len(points)) - 0.5
    positions = positions * (0.5 + torch.rand(len(points), 1))
    front, behind = bt.rasterize_layers(
        positions.to(device, dtype), triangles.to(device), (75, 90), 2
    )
    assert front.mask.all()
    assert not behind.mask.any()


@pytest.mark.parametrize(
    ("rings", "near", "focal"), [(2, 0.01, 0.7), (5, 1e-6, 2.0), (3, 0.1, 3e3)]
)
def test_no_background_shows_inside_a_closed_room(device, dtype, rings, near, focal):
    points, triangles, _ = scenes.sphere(rings)
    points = points @ scenes.rotations(16) + 0.4 * (torch.rand(16, 1, 3) - 0.5)
    positions = scenes.project(points.to(dtype), focal, near)
    assert (ids_of(device, positions, triangles, (40, 70)) >= 0).all()


def test_a_floor_through_the_camera_matches_a_subdivided_copy(device):
    def depth_and_gradient(cells):
        points, triangles = scenes.grid(cells, cells)
        (height,) = scenes.leaves(device, float, torch.tensor(-0.7))
        x, z = (40 * points - 20).to(device, float).unbind(-1)
        positions = scenes.project(torch.stack([x, height.expand_as(x), z], -1))
        raster = bt.rasterize(positions, triangles.to(device), (48, 64))
        return raster.mask, raster.depth, *torch.autograd.grad(raster.depth.sum(), height)

    whole, fine = depth_and_gradient(1), depth_and_gradient(16)
    assert 0.3 < whole[0].double().mean() < 0.5
    torch.testing.assert_close(whole, fine)


def test_a_triangle_behind_the_camera_is_not_drawn(device):
    positions, triangles = scenes.soup(10, 1.0)
    assert (ids_of(device, -positions, triangles, (16, 16)) == -1).all()


def test_on_equal_depth_the_last_triangle_wins_and_peeling_skips_the_rest(device):
    positions = flat(
        torch.tensor([[-3.0, -1], [3, -1], [0, 5], [-0.2, -0.2], [0.2, -0.2], [0, 0.2]]), 0.3
    )
    triangles = torch.tensor([[0, 1, 2], [0, 1, 2], [3, 4, 5]], device=device)
    front, behind = bt.rasterize_layers(positions.to(device), triangles, (80, 80), 2)
    assert front.triangle_id[0, 40, 40] == 2
    assert front.triangle_id.unique().tolist() == [1, 2]
    assert not behind.mask.any()


def test_back_faces_can_be_culled(device):
    points, triangles, _ = scenes.sphere(6)
    outside = scenes.project(points @ scenes.rotations(1) - torch.tensor([0, 0, 3.0]))
    front, back = bt.rasterize_layers(outside.to(device), triangles.to(device), (40, 40), 2)
    for order, want in [([0, 1, 2], front), ([0, 2, 1], back)]:
        got = ids_of(device, outside, triangles[:, order], (40, 40), cull_back_faces=True)
        assert torch.equal(got, want.triangle_id.cpu().long())
    inside = scenes.project(points, focal=0.3)
    assert (ids_of(device, inside, triangles, (40, 40), cull_back_faces=True) == -1).all()


def test_a_batch_equals_a_loop(device):
    positions, triangles = scenes.soup(200, 0.3, images=5)
    singly = [ids_of(device, image, triangles, (33, 70)) for image in positions]
    assert torch.equal(ids_of(device, positions, triangles, (33, 70)), torch.cat(singly))


def test_ranges_equal_slices(device):
    positions, triangles = scenes.soup(700, 0.1)
    ranges = [(0, 700), (100, 350), (690, 50), (-5, 20), (3, 0), (9, -4), (2**40, 2**40)]
    got = ids_of(device, positions[0], triangles, (30, 30), ranges=torch.tensor(ranges))
    for image, (first, count) in zip(got, ranges, strict=True):
        shown = triangles[max(first, 0) : max(first + count, 0)]
        want = ids_of(device, positions[0], shown, (30, 30))[0]
        assert torch.equal(image, torch.where(want >= 0, want + max(first, 0), -1))


def test_more_medium_triangles_than_the_queue_holds(device):
    positions, triangles = scenes.soup(24_000, 2.0)
    whole = bt.rasterize(positions.to(device), triangles.to(device), (16, 16))
    # A triangle that wins in the whole wins in its third of it, too.
    thirds = torch.tensor([[0, 8000], [8000, 8000], [16_000, 8000]])
    winners = torch.cat(
        [ids_of(device, positions[0], triangles, (16, 16), ranges=r[None]) for r in thirds]
    )
    kept = winners.unique()
    assert torch.equal(
        kept[ids_of(device, positions, triangles[kept], (16, 16))], whole.triangle_id.cpu()
    )


@pytest.mark.cuda
@pytest.mark.parametrize("radius", [0.004, 0.03, 0.2, 1.5])
def test_cpu_and_cuda_choose_the_same_triangles(dtype, radius):
    positions, triangles = scenes.soup(int(60 / radius), radius, images=2)
    positions = (positions * (1 + 0.2 * radius * torch.randn_like(positions))).to(dtype)
    positions[:, ::50, 2:] *= -3 * torch.rand(1, 1, 2)
    layers = [
        bt.rasterize_layers(positions.to(device), triangles.to(device), (300, 517), 3)
        for device in ("cpu", "cuda")
    ]
    assert all(
        torch.equal(a.triangle_id, b.triangle_id.cpu()) for a, b in zip(*layers, strict=True)
    )


@pytest.mark.parametrize("size", [(1, 1), (7, 13), (1, 4096), (700, 1), (33, 65)])
def test_awkward_image_sizes(device, size):
    positions, triangles = scenes.soup(12, 1.5)
    (positions,) = scenes.leaves(device, float, positions)
    raster = bt.rasterize(positions, triangles.to(device), size)
    (plain,) = scenes.leaves("cpu", float, positions)
    want = reference.visible_layers(plain[0].detach(), triangles, size)[0]
    assert torch.equal(raster.triangle_id[0].cpu().long(), want)
    depth = reference.surface(plain[0], triangles, want)[1]
    scenes.assert_same_function([raster.depth[0]], [positions], [depth], [plain], 1e-9)


def test_triangles_without_area_stay_finite(device, dtype):
    """Snapping gives some of them pixels, which they must keep."""
    start, step = torch.randint(-900, 900, (2, 400, 1, 2)) / 1024
    positions = flat(start + step * torch.tensor([[0.0], [0.25], [1.0]])).flatten(0, 1)
    triangles = torch.cat([torch.arange(1200).reshape(-1, 3), torch.tensor([[0, 0, 5], [7, 7, 7]])])
    (positions,) = scenes.leaves(device, dtype, positions)
    raster = bt.rasterize(positions, triangles.to(device), (50, 50), derivatives=True)
    assert 0 <= raster.triangle_id.max() < 400
    (raster.barycentrics.sum() + raster.depth.sum() + raster.derivatives.sum()).backward()
    assert all(t.isfinite().all() for t in (raster.derivatives, raster.depth, positions.grad))
    assert raster.barycentrics.min() >= 0
    assert raster.barycentrics.sum(-1).max() <= 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"positions": torch.zeros(2, 3, 3)},
            r"`positions` must have shape \[N, V, 4\].*\[2, 3, 3\]",
        ),
        (
            {"positions": torch.zeros(3, 4, dtype=torch.int32)},
            "`positions` must be float32 or float64",
        ),
        ({"triangles": torch.zeros(1, 3)}, "`triangles` must be int32 or int64, but is float32"),
        ({"triangles": torch.zeros(3, dtype=torch.int32)}, r"`triangles` must have shape \[T, 3\]"),
        (
            {"triangles": torch.zeros(1, 3, dtype=torch.int32, device="meta")},
            "`triangles` must be on",
        ),
        ({"resolution": (0, 4)}, r"`resolution` must be .* but is \(0, 4\)"),
        ({"resolution": (4, 2.5)}, "`resolution` must be whole"),
        ({"resolution": (4, math.nan)}, "`resolution` must be whole"),
        ({"resolution": 4}, r"`resolution` must be \(height, width\)"),
        ({"ranges": torch.zeros(2, 3, dtype=torch.int32)}, r"`ranges` must have shape \[N, 2\]"),
    ],
)
def test_errors_name_the_argument(change, message):
    good = {"positions": torch.zeros(3, 4), "triangles": torch.zeros(1, 3, dtype=torch.int32)}
    with pytest.raises(ArgumentError, match=message):
        bt.rasterize(**{**good, "resolution": (4, 4), **change})
