"""The geometry under the mesh trainer."""

from dataclasses import replace

import pytest
import torch
import trimesh
from torch.testing import assert_close

from backlit import ArgumentError, Camera, Material, Mesh, render
from backlit.fit import LargeSteps, distances_to_surface, surface_distance
from backlit.fit.atlas import ChartAtlas, TileAtlas
from backlit.fit.dataset import View, from_mesh
from backlit.fit.hull import cell_centers, visual_hull
from backlit.fit.remesh import Voxels, triangles_of, voxelize, without_specks
from backlit.scene import Adjacency, unwrap
from backlit.torch import texture
from sample_scenes import square, torus


def solid(vertices, triangles):
    return trimesh.Trimesh(vertices.cpu().numpy(), triangles.cpu().numpy(), process=False)


def surface_of(occupancy):
    return Voxels(occupancy, occupancy.new_zeros(3), torch.eye(3).to(occupancy), 1).surface()


def quad_ball(device):
    distances = (cell_centers(torch.zeros(3, device=device), 1, (6, 6, 6)) - 3).norm(dim=-1)
    return surface_of(2.75 - distances)


def test_remeshing_keeps_a_torus_closed_and_its_size(device):
    mesh = torus().to(device)
    vertices = mesh.vertices * 12 + mesh.vertices.new_tensor([13, 5, 14])
    volume = solid(vertices, mesh.triangles).volume
    occupancy = voxelize(vertices, mesh.triangles, (26, 10, 28))
    assert occupancy.sum().item() == pytest.approx(volume, rel=0.01)

    points, quads = surface_of(occupancy - 0.15)
    result = solid(points, triangles_of(quads))
    assert (result.is_watertight, result.euler_number) == (True, 0)
    assert result.volume == pytest.approx(volume, rel=0.05)
    assert result.center_mass == pytest.approx([13, 5, 14], abs=0.05)


def test_voxels_count_overlaps_once_and_inverted_parts_not_at_all(device):
    cube = trimesh.creation.box(bounds=[[1, 1, 1], [3, 3, 3]])
    unit = Mesh(torch.tensor(cube.vertices).float(), torch.tensor(cube.faces).int())
    shifted = [
        replace(unit, vertices=unit.vertices + torch.tensor([0, 0, 1.5 * i])) for i in range(8)
    ]
    inverted = Mesh(unit.vertices + torch.tensor([3, 0, 0]), unit.triangles.flip(1))
    mesh = Mesh.join([*shifted, inverted]).to(device)
    occupancy = voxelize(mesh.vertices, mesh.triangles, (7, 4, 15))
    assert occupancy.sum().item() == pytest.approx(2 * 2 * 12.5, rel=1e-4)


def test_a_crossing_that_is_lost_leaves_no_needle(device):
    mesh = torus().to(device)
    vertices = mesh.vertices * 4 + mesh.vertices.new_tensor([5, 5, 5])
    whole = voxelize(vertices, mesh.triangles, (10, 10, 30))
    a, b, c = vertices[mesh.triangles].unbind(1)
    kept = ((b - a).cross(c - a, -1)[:, 2] < 0) | (torch.arange(len(a), device=device) % 8 > 0)
    holed = voxelize(vertices, mesh.triangles[kept], (10, 10, 30))
    assert not holed[..., 11:].any()
    assert holed.sum().item() == pytest.approx(whole.sum().item(), rel=0.15)


@pytest.mark.parametrize("side", [2, 3, 5])
def test_the_atlas_has_one_sample_at_each_point_of_the_surface(device, side):
    vertices, quads = quad_ball(device)
    atlas = TileAtlas(quads, side)
    assert atlas.sample_count == len(quads) * (side - 1) ** 2 + 2

    # Wherever a sample appears in the picture, it stands for the same point.
    ids = atlas.texture(torch.arange(atlas.sample_count, device=device)[:, None])[..., 0]
    steps = torch.linspace(0, 1, side, device=device)[:, None]
    texels = (atlas.uv[::4] * atlas.uv.new_tensor(ids.shape[::-1])).long().tolist()
    points = {}
    for (x, y), (a, b, c, d) in zip(texels, vertices[quads], strict=True):
        patch = a.lerp(b, steps).lerp(d.lerp(c, steps), steps[:, None]).view(-1, 3).tolist()
        for sample, point in zip(
            ids[y : y + side, x : x + side].flatten().tolist(), patch, strict=True
        ):
            assert points.setdefault(sample, point) == pytest.approx(point, abs=1e-5)


def test_a_chart_reads_only_its_own_samples_even_at_its_corners(device):
    vertices, quads = quad_ball(device)
    triangles = triangles_of(quads)
    uv, rows, resolution, charts = unwrap(vertices, triangles, 32)
    atlas = ChartAtlas(triangles, uv, rows, resolution)
    weights = torch.cat([torch.eye(3), torch.rand(61, 3) ** 4]).to(device)
    points = (weights / weights.sum(1, keepdim=True)) @ uv[rows]
    readers = torch.zeros(atlas.sample_count, device=device)
    for chart in charts.unique():
        colors = torch.zeros(atlas.sample_count, 1, device=device, requires_grad=True)
        texture(atlas.texture(colors)[None], points[charts == chart][None]).sum().backward()
        readers += colors.grad[:, 0] > 0
    assert (readers[0], readers.max()) == (0, 1)


def test_specks_and_cavities_go_and_parts_stay(device):
    occupancy = torch.zeros(20, 8, 8, device=device)
    occupancy[:8], occupancy[10:14, :4, :4] = 1, 1
    kept = surface_of(occupancy)
    occupancy[2:6, 2:6, 2:6], occupancy[17, 4, 4] = 0, 1
    assert_close(without_specks(*surface_of(occupancy), 24, 0), kept)
    assert len(without_specks(*surface_of(occupancy), 1000, 0)[1]) == 6 * 8 * 8
    assert len(without_specks(*surface_of(occupancy), 0, 0.3)[1]) == 6 * 8 * 8


@pytest.mark.parametrize("stiffness", [0, 1, 30])
def test_large_steps_follow_their_formula(device, stiffness):
    mesh = torus().to(device)
    identity = torch.eye(len(mesh.vertices), device=device)
    laplacian = identity - Adjacency(mesh.triangles, len(identity)).neighbor_mean(identity)
    spread = (identity + stiffness * laplacian).inverse()
    optimizer = LargeSteps(mesh.vertices, mesh.triangles)
    expected, mean, square = mesh.vertices, 0, 0
    for count in (1, 2, 3):
        optimizer.vertices.grad = (count * mesh.vertices.roll(1, 1)).sin() + torch.rand(3).to(
            device
        )
        optimizer.step(0.1, stiffness, fairing=0.2)

        gradient = spread @ optimizer.vertices.grad
        mean = 0.8 * mean + 0.2 * gradient
        square = 0.99 * square + 0.01 * gradient.square().sum(1, keepdim=True)
        sizes = ((square + 0.1 * square.mean()) / (1 - 0.99**count)).sqrt()
        expected = expected - 0.1 * spread @ (mean / (1 - 0.8**count) / sizes)
        expected = expected - 0.1 * laplacian @ laplacian @ expected
    # The core spreads twice, each time to within 10%, and exactly if there is nothing to spread.
    error = (optimizer.vertices - expected).norm() / (expected - mesh.vertices).norm()
    assert error < (1.1**2 - 1 if stiffness else 1e-5)


def test_distances_to_a_surface_are_exact(device):
    mesh, points = torus(), torch.randn(200, 3)
    corners = 1e3 * mesh.vertices[mesh.triangles].double().repeat(200, 1, 1).numpy()
    repeated = 1e3 * points.double().repeat_interleave(len(mesh), 0).numpy()
    offsets = torch.tensor(trimesh.triangles.closest_point(corners, repeated) - repeated) / 1e3
    expected = offsets.norm(dim=-1).view(200, -1).amin(1)
    assert_close(distances_to_surface(points.to(device), mesh.to(device)).cpu(), expected)


def test_the_hull_of_a_torus_fits_it_closely(device):
    mesh = torus().to(device)
    occupancy, lower, cell = visual_hull(from_mesh(mesh, 48).train, 32)
    vertices, quads = surface_of(occupancy - 0.15)
    assert surface_distance(Mesh(lower + cell * vertices, triangles_of(quads)), mesh) < 0.005
    assert 2 < 32 * cell < 2.4


def test_an_empty_mask_is_named_as_the_cause():
    views = from_mesh(torus(), 16).train
    with pytest.raises(ArgumentError, match="empty or inverted"):
        visual_hull([replace(views[0], image=0 * views[0].image), *views[1:]], 8)


def test_surface_distance_is_relative_to_the_diagonal(device):
    reference = square().to(device)
    lifted = square((0, 0, 0.01)).to(device)
    assert surface_distance(lifted, reference) == pytest.approx(0.01 / 8**0.5, rel=0.02)


def test_undistorting_gives_the_pinhole_picture(device):
    ramps = torch.rand(3, 3, 3)
    mesh = square(half=3, uv=square().vertices[:, :2] / 2, materials=[Material(texture=ramps)]).to(
        device
    )
    pinhole = Camera.look_at((0, 0, 4), width=48, height=40).to(device)
    barrel = replace(pinhole, distortion=torch.tensor([[-0.4, 0, 0.02, 0]], device=device))

    def picture(camera):
        color, alpha, _ = render(mesh, camera)
        return torch.cat([color, alpha[..., None]], -1)[0]

    assert (picture(barrel) - picture(pinhole)).abs().max() > 0.03
    assert_close(
        View.of("", barrel, picture(barrel)).undistorted().picture(),
        picture(pinhole),
        atol=0.015,
        rtol=0,
    )
