"""The geometry under the mesh trainer."""

from dataclasses import replace

import pytest
import torch
import trimesh
from torch.testing import assert_close

from backlit import ArgumentError, Camera, Material, Mesh, render
from backlit.fit.atlas import Atlas
from backlit.fit.dataset import View, from_mesh
from backlit.fit.distance import surface_distance
from backlit.fit.hull import cell_centers, visual_hull
from backlit.fit.remesh import surface_net, triangles_of, voxelize
from backlit.fit.shape import spread
from backlit.scene import Adjacency
from sample_scenes import square, torus


def solid(vertices, triangles):
    return trimesh.Trimesh(vertices.cpu().numpy(), triangles.cpu().numpy(), process=False)


def quad_ball(device):
    distances = (cell_centers(torch.zeros(3, device=device), 1, (6, 6, 6)) - 3).norm(dim=-1)
    return surface_net(2.4 - distances, 0)


def test_remeshing_keeps_a_torus_closed_and_its_size(device):
    mesh = torus().to(device)
    vertices = mesh.vertices * 12 + mesh.vertices.new_tensor([13, 5, 14])
    volume = solid(vertices, mesh.triangles).volume
    occupancy = voxelize(vertices, mesh.triangles, (26, 10, 28))
    assert occupancy.sum().item() == pytest.approx(volume, rel=0.01)

    points, quads = surface_net(occupancy, 0.5)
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


@pytest.mark.parametrize("side", [2, 3, 5])
def test_the_atlas_has_one_sample_at_each_point_of_the_surface(device, side):
    vertices, quads = quad_ball(device)
    atlas = Atlas(quads, side)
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


@pytest.mark.parametrize("stiffness", [1, 30])
def test_spreading_solves_its_system(device, stiffness):
    mesh = torus().to(device)
    adjacency = Adjacency(mesh.triangles, len(mesh.vertices))
    identity = torch.eye(len(mesh.vertices), device=device)
    system = identity + stiffness * (identity - adjacency.neighbor_mean(identity))
    error = spread(identity, adjacency, stiffness) - system.inverse()
    assert torch.linalg.matrix_norm(error, 2) < 0.1


def test_the_hull_of_a_torus_fits_it_closely(device):
    mesh = torus().to(device)
    occupancy, lower, cell = visual_hull(from_mesh(mesh, 48).train, 32)
    vertices, quads = surface_net(occupancy, 0.5)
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
