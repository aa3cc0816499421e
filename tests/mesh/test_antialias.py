import pytest
import torch

import backlit.compat.nvdiffrast as dr
import backlit.torch as bt
from backlit import ArgumentError
from backlit.torch._peeling import weld
from mesh import reference, scenes


@pytest.mark.parametrize("scene", ["ball", "soup"])
def test_the_drop_in_matches_the_reference(device, dtype, scene):
    """Both images show the same edges, where nvdiffrast mixes up their position gradients."""
    positions, triangles, *_ = scenes.ball(3) if scene == "ball" else scenes.soup(8, 0.7)
    inputs = (torch.rand(2, 14, 19, 3), positions + 0.01 * torch.randn(2, *positions.shape[1:]))
    ours, plain = scenes.leaves(device, dtype, *inputs), scenes.leaves("cpu", float, *inputs)
    tri = triangles.to(device)
    rast, _ = dr.rasterize(dr.RasterizeCudaContext(), ours[1].detach(), tri, (14, 19))
    got = dr.antialias(ours[0], rast, ours[1], tri)
    ids, depths = rast[..., 3].int().cpu() - 1, rast[..., 2].cpu()
    images = zip(plain[0], ids, depths, plain[1], strict=True)
    want = torch.stack([reference.antialias_silhouettes(*image, triangles) for image in images])
    assert (want != plain[0]).any(-1).sum() > 40
    scenes.assert_same_function([got], ours, [want], plain, scenes.tolerance_of(dtype))


def test_every_boundary_is_where_a_search_of_all_triangles_puts_it(device, dtype):
    positions, triangles = scenes.soup(7, 2.0)
    inputs = (torch.rand(1, 24, 29, 2), positions)
    ours, plain = scenes.leaves(device, dtype, *inputs), scenes.leaves("cpu", float, *inputs)
    raster = bt.rasterize(ours[1].detach(), triangles.to(device), (24, 29))
    got = bt.antialias(ours[0], raster, ours[1], triangles.to(device))
    want, sure, kinds = reference.antialias(
        plain[0][0], raster.triangle_id[0].cpu(), plain[1][0], triangles
    )
    assert min(kinds["silhouette"], kinds["intersection"]) > 5
    scenes.assert_same_function(
        [got[0][sure.to(device)]], ours, [want[sure]], plain, scenes.tolerance_of(dtype)
    )


@pytest.mark.parametrize("rings", [4, 60])
def test_gradients_match_finite_differences(device, rings):
    """Two balls that cut through each other."""
    positions, triangles, _ = (t.to(device) for t in scenes.ball(rings, images=2))
    triangles = torch.cat([triangles, triangles + positions.shape[1]])
    positions = torch.cat([positions, positions.flip(0) + torch.eye(4, device=device)[0]], 1)
    raster = bt.rasterize(positions.double(), triangles, (20, 24))
    scenes.check_finite_differences(
        lambda color, positions: bt.antialias(color, raster, positions, triangles),
        scenes.leaves(device, float, torch.rand(2, 20, 24, 2), positions),
    )


@pytest.mark.parametrize("edge", [4.2, 4.9, 5.0])
def test_a_straight_edge_gives_its_exact_coverage(device, edge):
    (x,) = scenes.leaves(device, float, torch.tensor(edge).double())
    positions = torch.tensor([[0, -9, 0, 1], [0, 9, 0, 1], [-40, 0, 0, 1]]).to(x)
    positions = positions + (x / 4 - 1) * torch.eye(4).to(x)[0]
    triangles = torch.tensor([[0, 1, 2]], device=device)
    raster = bt.rasterize(positions, triangles, (3, 8))
    covered = bt.antialias(raster.mask[..., None].double(), raster, positions, triangles).sum() / 3
    assert covered.item() == pytest.approx(edge)
    assert torch.autograd.grad(covered, x)[0].item() == pytest.approx(1)


def test_several_images_and_a_kept_topology_change_nothing(device):
    positions, triangles, _ = (t.to(device) for t in scenes.ball())
    inputs = scenes.leaves(
        device, torch.float32, positions, *(torch.rand(1, 30, 30, c) for c in (1, 5))
    )
    raster = bt.rasterize(positions, triangles, (30, 30))
    topology = bt.build_topology(triangles)
    together = bt.antialias(inputs[1:], raster, inputs[0], triangles, topology=topology)
    apart = [bt.antialias(color, raster, inputs[0], triangles) for color in inputs[1:]]
    scenes.assert_same_function(together, inputs, apart, inputs, 1e-5)


@pytest.mark.parametrize("vertices", [6, 40, 3000])
def test_topology_of_a_tangle(device, vertices):
    """With repeated triangles, non-manifold edges, and repeated and negative indices."""
    triangles = torch.cat([torch.randint(-1, vertices, (600, 3)), scenes.sphere(8)[1]])
    assert bt.build_topology(triangles.to(device)).tolist() == reference.topology(triangles)


@pytest.mark.unemulated
def test_topology_of_crowded_edges_and_vertices(device):
    """Anything quadratic would never finish."""
    rim = torch.arange(2, 300_000, device=device)
    book = bt.build_topology(torch.stack([0 * rim, 0 * rim + 1, rim], -1))
    assert book[:3, 2, 0].tolist() == [1, 0, -1]
    fan = bt.build_topology(torch.stack([0 * rim, rim, rim + 1], -1))
    assert torch.equal(fan[:-1, 1, 0].long(), torch.arange(len(rim) - 1, device=device) + 1)


def test_a_topology_by_position_joins_an_unwelded_mesh(device, dtype):
    positions, triangles, _ = (t.to(device) for t in scenes.ball())
    raster = bt.rasterize(positions.to(dtype), triangles, (20, 20))
    positions = positions.to(dtype).requires_grad_()
    color = torch.rand(1, 20, 20, 1, device=device, dtype=dtype)
    apart = positions[..., triangles.flatten().long(), :]
    corners = torch.arange(triangles.numel(), device=device).view(-1, 3)

    def image_and_gradient(points, triangles):
        topology = bt.build_topology(triangles, points.view(-1, 4))
        image = bt.antialias(color, raster, points, triangles, topology=topology)
        return image, torch.autograd.grad(image.sum(), positions)

    image, gradient = image_and_gradient(apart, corners)
    assert not torch.equal(image, bt.antialias(color, raster, apart, corners))
    torch.testing.assert_close((image, gradient), image_and_gradient(positions, triangles))


@pytest.mark.unemulated
def test_welding_crowds_of_equal_and_broken_vertices(device):
    """Anything quadratic would never finish."""
    rows = [[0, 1, 2], [-0.0, 1, 2], [torch.nan, 0, 0], [torch.inf, 0, 0], [3, 4, 5]]
    vertices = torch.tensor(rows, device=device).repeat(100_000, 1)
    triangles = torch.tensor([[6, 9, 10], [0, 4, 7], [0, 4, 8], [0, 4, 500_000]], device=device)
    assert weld(vertices, triangles).tolist() == [[0, 4, 0], *[[-1] * 3] * 3]


def test_a_corrupt_topology_is_never_followed(device):
    positions, triangles, _ = (t.to(device) for t in scenes.ball())
    raster = bt.rasterize(positions, triangles, (20, 20))
    color = torch.rand(1, 20, 20, 1, device=device)
    like = bt.build_topology(triangles)
    wild, none = (
        bt.antialias(color, raster, positions, triangles, topology=torch.full_like(like, opposite))
        for opposite in (2**31 - 1, -1)
    )
    assert torch.equal(wild, none)


def test_a_blend_stays_between_the_colours_of_its_pixels(device):
    """Specks have a boundary on every side."""
    positions, triangles = (t.to(device) for t in scenes.soup(3000, 0.02))
    raster = bt.rasterize(positions, triangles, (32, 32))
    mask = bt.antialias(raster.mask[..., None].float(), raster, positions, triangles)
    assert (mask[raster.mask] < 0.4).any()
    assert -1e-6 < mask.min() < mask.max() < 1 + 1e-6


def test_errors_name_the_argument():
    positions, triangles, _ = scenes.ball(images=2)
    raster, color = bt.rasterize(positions, triangles, (4, 4)), torch.zeros(2, 4, 4, 1)
    with pytest.raises(ArgumentError, match=r"`color` must have shape .*W = 4.*\[2, 4, 3, 1\]"):
        bt.antialias(color[:, :, :3], raster, positions, triangles)
    with pytest.raises(ArgumentError, match=r"`positions` must have shape .* N = 2"):
        bt.antialias(color, raster, positions[:1], triangles)
    with pytest.raises(
        ArgumentError, match=r"`topology` must have shape \[T, 3, 2 or 3\] where T = 64"
    ):
        bt.antialias(color, raster, positions, triangles, topology=bt.build_topology(triangles[1:]))
