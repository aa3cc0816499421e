import math
from dataclasses import replace

import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from backlit import ArgumentError, Camera, Material, Mesh, render, scene
from backlit.torch import rasterize
from sample_scenes import square, torus

UV = torch.tensor([[0.0, 1], [1, 1], [1, 0], [0, 0]])


def test_vertex_normals_of_a_torus_point_away_from_its_spine(device):
    mesh = torus(48, 32).to(device)
    spine = 0.7 * normalize(mesh.vertices * mesh.vertices.new_tensor([1, 0, 1]), dim=-1)
    expected = (mesh.vertices - spine) / 0.3
    assert_close(scene.vertex_normals(mesh.vertices, mesh.triangles), expected, atol=0.03, rtol=0)


def test_regularisers_of_a_folded_square(device):
    mesh = square().to(device)
    vertices = torch.cat([mesh.vertices, mesh.vertices.new_full((1, 3), 9)])  # One is not used.
    vertices[3] = vertices.new_tensor([0, 0, 1])
    adjacency = scene.Adjacency(mesh.triangles, 5)
    assert (len(adjacency.edges), adjacency.hinges.tolist()) == (5, [[0, 1]])
    assert scene.normal_loss(vertices, mesh.triangles, adjacency).item() == pytest.approx(1)
    neighbors = [[1, 2, 3], [0, 2], [0, 1, 3], [0, 2]]
    squares = [
        (vertices[i] - vertices[js].mean(0)).square().sum() for i, js in enumerate(neighbors)
    ]
    assert_close(scene.laplacian_loss(vertices, adjacency), sum(squares) / 5)


def test_face_attributes_are_flat_and_zero_outside(device):
    mesh, camera = square().to(device), Camera.look_at((0, 0, 4), width=9, height=9).to(device)
    raster = rasterize(camera.clip_positions(mesh.vertices), mesh.triangles, (9, 9))
    values = scene.face_attributes(torch.tensor([5.0, 7], device=device), raster)[0]
    assert [values[6, 6], values[2, 2], values[0, 0]] == [5, 7, 0]


def test_welding_joins_only_what_looks_alike():
    red, also_red, blue = (
        square((x, 0, 0), 1, c) for x, c in [(0, [1, 0, 0]), (2, [1, 0, 0]), (4, [0, 0, 1])]
    )
    apart = Mesh.join([red, also_red, blue])
    welded = apart.welded()
    assert len(welded.vertices) == 10
    assert_close(welded.vertices[welded.triangles], apart.vertices[apart.triangles])


def test_srgb_has_the_standard_values_and_finite_gradients():
    linear = torch.tensor([-0.1, 0, 0.001, 0.18, 1], requires_grad=True)
    srgb = scene.linear_to_srgb(linear)
    assert_close(srgb, torch.tensor([-1.292, 0, 0.01292, 0.461356, 1]))
    scene.srgb_to_linear(srgb).sum().backward()
    assert_close(linear.grad, torch.ones(5))


def test_lambert_adds_the_lamps_that_a_surface_faces():
    normals = torch.tensor([[0.0, 1, 0], [0, -1, 0]])
    lamps, colors = torch.tensor([[0.0, 3, 0], [1, 1, 0]]), torch.tensor([[1.0, 0, 0], [0, 2, 0]])
    expected = torch.tensor([[1, math.sqrt(2), 0], [0, 0, 0]])
    assert_close(scene.lambert(normals, lamps, colors), expected)


def test_harmonic_light_matches_integrating_the_environment(device):
    coarse = torch.rand(1, 3, 4, 8, device=device)
    environment = torch.nn.functional.interpolate(coarse, (64, 128))[0].movedim(0, -1)
    directions = normalize(torch.randn(1, 400, 500, 3, device=device), dim=-1)
    radiance = scene.sample_environment(environment, directions).view(-1, 3)
    normals = normalize(torch.randn(12, 3, device=device), dim=-1)
    expected = 4 * (normals @ directions.view(-1, 3).T).clamp(min=0) @ radiance / len(radiance)
    light = scene.harmonic_light(normals, scene.environment_harmonics(environment))
    assert_close(light, expected, atol=0.015, rtol=0)


@pytest.mark.parametrize("distortion", [None, torch.tensor([[0.8, 0, 0.03, 0]] * 2)])
def test_baking_recovers_what_is_seen_and_pads_the_rest(device, distortion):
    ramp = torch.linspace(0.2, 0.8, 16)
    texture = torch.stack([*torch.meshgrid(ramp, ramp, indexing="ij"), torch.zeros(16, 16)], -1)
    seen = square(uv=UV * 0.5, materials=[Material(texture=texture, boundary="clamp")])
    hidden = square((0, 0, -0.1), 0.5, uv=UV * 0.25 + 0.7, materials=seen.materials)
    mesh = Mesh.join([seen, hidden]).to(device)
    cameras = Camera.orbit([-10, 10], 5, 4, width=64, height=64)
    cameras = replace(cameras, distortion=distortion).to(device)
    color, alpha, _ = render(mesh, cameras, antialias=False)
    photos = torch.cat([color, alpha[..., None] > 0.999], -1)

    baked = scene.bake_texture(
        replace(mesh, materials=mesh.materials[:1]), cameras, photos, (16, 16)
    ).cpu()
    assert_close(baked[1:7, 1:7], texture[1:7, 1:7], atol=0.01, rtol=0)
    assert 0.19 < baked[..., :2].min() < baked[..., :2].max() < 0.52


def test_a_texture_without_coordinates_is_refused():
    with pytest.raises(ArgumentError, match="`uv` must be given"):
        square(materials=[Material(texture=torch.ones(2, 2, 3))])
