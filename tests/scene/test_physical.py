"""`render` under `Lights`."""

import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from backlit import Camera, Lamp, Lights, Material, Mesh, render
from backlit.scene import Occluder, linear_to_srgb, studio_environment, tone_map
from sample_scenes import square, torus

WHITE_SKY = torch.ones(4, 8, 3)


def card(**material):
    """It faces +z, and its texture stands upright."""
    mesh = square()
    uv = mesh.vertices[:, :2] * torch.tensor([0.5, -0.5]) + 0.5
    return Mesh(mesh.vertices, mesh.triangles, uv=uv, materials=(Material(**material),))


def seen(scene, lights, device, azimuth=0):
    camera = Camera.orbit(azimuth, 0, 4, width=33, height=33, projection="orthographic").to(device)
    scene = [each.to(device) for each in (scene if isinstance(scene, list) else [scene])]
    return render(scene, camera, light=lights).color[0].cpu()


def middle(*arguments, **options):
    return seen(*arguments, **options)[16, 16]


def test_colours_are_srgb_and_the_picture_is_linear(device):
    grey = linear_to_srgb(torch.full((3,), 0.25))
    assert_close(middle(card(), Lights(WHITE_SKY), device), torch.ones(3))
    assert_close(middle(card(color=grey, unlit=True), Lights(), device), torch.full((3,), 0.25))
    assert_close(middle(card(emission=grey), Lights(), device), torch.full((3,), 0.25))
    mirror = card(color=grey, metallic=1, roughness=0)
    assert_close(
        middle(mirror, Lights(WHITE_SKY), device), torch.full((3,), 0.25), atol=0.01, rtol=0
    )


def test_maps_multiply_their_factors_or_stand_for_them(device):
    lights, half = Lights(studio_environment()), torch.full((2, 2, 1), 0.5)
    mapped = card(metallic_texture=half, roughness=0.8, roughness_texture=half)
    assert_close(
        seen(mapped, lights, device), seen(card(metallic=0.5, roughness=0.4), lights, device)
    )
    occluded = card(occlusion_texture=half, occlusion_strength=0.5)
    assert_close(middle(occluded, Lights(WHITE_SKY), device), torch.full((3,), 0.75))


@pytest.mark.parametrize("lean", [(0.6, 0, 0.8), (0, 0.6, 0.8)])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_normal_map_has_x_to_the_right_and_y_up_its_picture(device, lean, mirrored):
    lean, lights = torch.tensor(lean), Lights(studio_environment(), [Lamp.directional((1, 2, 2))])
    bumped = card(normal_texture=(lean / 2 + 0.5).expand(2, 2, 3), roughness=0.5)
    if mirrored:
        bumped = replace(bumped, uv=bumped.uv * torch.tensor([-1, 1]))
        lean = lean * torch.tensor([-1, 1, 1])
    leaning = card(roughness=0.5).with_normals(lean.expand(4, 3))
    assert_close(middle(bumped, lights, device), middle(leaning, lights, device), rtol=1e-4, atol=0)


def test_the_back_of_a_surface_is_lit_from_its_own_side(device):
    front, back = (Lights(lamps=[Lamp.directional((0, 0, z))]) for z in (1, -1))
    assert_close(middle(card(), back, device, azimuth=180), middle(card(), front, device))
    assert not middle(card(), back, device).any()


def test_a_point_lamp_falls_off_with_the_square_of_its_distance(device):
    near, far = (middle(card(), Lights(lamps=[Lamp.point((0, 0, z))]), device) for z in (1, 3))
    assert_close(near, 9 * far)
    assert_close(near, torch.ones(3), rtol=0.01, atol=0)


@pytest.mark.parametrize(
    ("lamp", "shadowed"),
    [
        (Lamp.directional((1, 0, 1)), True),
        (Lamp.point((2, 0, 2)), True),
        (Lamp.point((0.5, 0, 0.5)), False),
    ],
)
def test_a_card_casts_a_shadow_if_it_is_before_the_lamp(device, lamp, shadowed):
    scene = [card(), square((1, 0, 1), 0.2)]
    plain, cast = (
        seen(scene, Lights(lamps=[lamp], shadows=each), device) for each in (False, True)
    )
    assert plain[16, 16].all()
    assert bool(cast[16, 16].any()) != shadowed
    # Nothing else darkens: no surface shadows itself.
    assert_close(cast[:11], plain[:11])


def test_half_the_sky_is_hidden_at_the_foot_of_a_wall(device):
    wall = square((0, 0, 0), 100).transformed(torch.eye(4)[[2, 1, 0, 3]]).to(device)
    points = wall.vertices.new_tensor([0.01, 0, 0]).expand(50, 3)
    normals = points.new_tensor([0, 0, 1]).expand(50, 3)
    occluder = Occluder(wall)
    assert occluder.ambient_occlusion(points, normals, 32).mean().item() == pytest.approx(
        0.5, abs=0.02
    )
    assert occluder.ambient_occlusion(points, normals, 8, distance=0.005).min() == 1


def test_occlusion_darkens_the_inside_of_a_ring_alone(device):
    ring = Mesh(torus().vertices, torus().triangles).to(device)
    camera = Camera.orbit(0, 45, 3.5, width=40, height=40).to(device)
    image = render(
        ring,
        camera,
        light=Lights(WHITE_SKY, occlusion_rays=16),
        outputs=["positions"],
        antialias=False,
    )
    radii, light = (
        image.positions[..., ::2].norm(dim=-1)[image.alpha > 0],
        image.color[image.alpha > 0],
    )
    assert light[radii > radii.quantile(0.8)].mean() > 0.98
    assert light[radii < radii.quantile(0.1)].mean() < 0.9


def test_stored_normals_follow_a_transform_and_give_way_to_a_new_shape():
    mesh = card().with_normals(torch.tensor([3.0, 0, 4]).expand(4, 3))
    stretched = mesh.transformed(torch.diag(torch.tensor([0.75, 1, 1, 1])))
    assert_close(stretched.corner_normals(), torch.tensor([1, 0, 1]).expand(2, 3, 3) / math.sqrt(2))
    joined = Mesh.join([square(), replace(mesh, origin=(0.5, 0, 0))]).corner_normals()
    assert_close(joined[:, 0, 0], torch.tensor([0, 0, 0.6, 0.6]))
    for changed in (
        replace(mesh, vertices=2 * mesh.vertices),
        replace(mesh, triangles=mesh.triangles[:1]),
    ):
        assert (changed.corner_normals() == torch.tensor([0, 0, 1])).all()


def test_the_tone_map_keeps_base_colours_and_stays_below_white():
    base = 0.08 + 0.65 * torch.rand(100, 3)
    assert_close(tone_map(base + 0.04), base)
    greys = tone_map(torch.linspace(0, 50, 5000).double()[:, None].expand(-1, 3))
    assert (greys.diff(dim=0) > 0).all()
    assert 0.99 < greys.max() < 1
