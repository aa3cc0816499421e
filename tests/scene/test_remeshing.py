import math

import pytest
import torch
from torch.nn.functional import max_pool2d, pad

from backlit import ArgumentError, Mesh
from backlit.fit import surface_distance
from backlit.scene import decimate, face_normals, unwrap
from backlit.torch import isosurface, rasterize_layers
from sample_scenes import square, torus
from surfaces import assert_closed_manifold, atlas_fill, euler_number, links, volume


def cube(side=8):
    return isosurface(-torch.ones(side + 1, side + 1, side + 1))[:2]


def sponge(side=24):
    """Smooth, with many handles."""
    noise = torch.randn(1, 1, 6, 6, 6, generator=torch.Generator().manual_seed(1))
    return isosurface(torch.nn.functional.interpolate(noise, side, mode="trilinear")[0, 0])[:2]


def test_a_cube_is_decimated_to_its_corners(device):
    vertices, triangles = decimate(*(each.to(device) for each in cube()), 12)
    assert (len(vertices), len(triangles), vertices.device.type) == (8, 12, device.type)
    assert ((vertices - 4).abs() - 4).abs().max() < 0.02
    assert volume(vertices, triangles).item() == pytest.approx(512, rel=0.01)


@pytest.mark.parametrize("count", [2000, 0])
def test_decimation_keeps_the_topology_however_far_it_goes(count):
    before = Mesh(*sponge())
    after = Mesh(*decimate(before.vertices, before.triangles, count))
    assert_closed_manifold(after.vertices, after.triangles)
    assert euler_number(after.triangles) == euler_number(before.triangles) < 0
    if count:
        assert count - 1 <= len(after) <= count
        assert surface_distance(after, before) < 0.002
    else:
        assert len(after) < len(before) / 20


def test_decimation_keeps_an_open_sheet_flat_and_its_outline():
    vertices, triangles = cube()
    top = triangles[(vertices[triangles][..., 2] == 8).all(1)]
    vertices, triangles = decimate(vertices + 1e5, top, 2)
    assert len(links(triangles)) == 4
    assert ((vertices[:, :2] - 1e5 - 4).abs() - 4).abs().max() < 0.02
    assert (face_normals(vertices, triangles)[:, 2] > 0.999).all()
    assert len(decimate(vertices, triangles, 0)[1]) == 1


def soup():
    """Triangles that repeat, have no area, and meet in threes and more."""
    generator = torch.Generator().manual_seed(2)
    points = torch.randint(4, (30, 3), generator=generator).float()
    return points, torch.randint(30, (300, 3), generator=generator)


@pytest.mark.parametrize("padding", [1, 3])
@pytest.mark.parametrize("make", [cube, sponge, soup], ids=lambda make: make.__name__)
def test_charts_neither_overlap_nor_flip_and_keep_their_padding(make, padding):
    uv, rows, resolution, charts = unwrap(*make(), 256, padding)
    assert resolution[1] == 256
    assert 0 < uv.min() < uv.max() < 1
    a, b, c = uv.double()[rows].unbind(1)
    assert (torch.stack([b - a, c - a], 1).det() > 0).all()

    positions = pad(pad(2 * uv - 1, (0, 1)), (0, 1), value=1.0)
    positions = positions[rows].flatten(0, 1)
    positions[:, 2] = torch.linspace(-0.9, 0.9, len(rows)).repeat_interleave(3)
    corners = torch.arange(len(positions)).view(-1, 3)
    first, second = rasterize_layers(positions[None], corners, resolution, 2)
    assert not second.mask.any()
    owners = (charts[first.triangle_id] + 1.0).where(first.mask, 0)
    nearby = max_pool2d(owners, 4 * padding + 1, 1, 2 * padding)
    assert torch.equal(nearby[first.mask], owners[first.mask])


def test_charts_are_large_evenly_dense_and_fill_the_atlas():
    vertices, triangles = sponge(40)
    uv, rows, resolution, charts = unwrap(vertices, triangles, 1024)
    assert len(charts.unique()) < len(triangles) / 50
    assert atlas_fill(uv, rows) > 0.6
    assert 0.8 < resolution[0] / resolution[1] < 1.25

    def lengths(points, corners):
        return (points[corners] - points[corners.roll(1, 1)]).norm(dim=-1)

    densities = lengths(uv * torch.tensor(resolution[::-1]), rows) / lengths(vertices, triangles)
    assert (densities / densities.median()).quantile(0.02) > 0.6


def test_a_square_is_unwrapped_as_a_square(device):
    mesh = square().to(device)
    uv, _, resolution, charts = unwrap(mesh.vertices, mesh.triangles, 64)
    assert charts.tolist() == [0, 0]
    texels = uv * uv.new_tensor(resolution[::-1])
    distances = torch.pdist(texels).sort().values
    assert (distances / distances[0]).tolist() == pytest.approx([1] * 4 + [2**0.5] * 2, rel=0.01)


def test_nothing_stays_nothing():
    nothing = torch.zeros(0, 3), torch.zeros(0, 3, dtype=torch.int32)
    assert [len(each) for each in decimate(*nothing, 10)] == [0, 0]
    assert len(unwrap(*nothing).uv) == 0


@pytest.mark.parametrize("function", [decimate, unwrap])
def test_bad_meshes_are_refused(function):
    mesh = torus()
    for wrong in (-1, len(mesh.vertices), 2**32):
        with pytest.raises(ArgumentError, match="row 1 does not"):
            function(mesh.vertices, torch.tensor([[0, 1, 2], [0, 1, wrong]]), 64)
    with pytest.raises(ArgumentError, match="must be finite"):
        function(mesh.vertices * math.inf, mesh.triangles, 64)
