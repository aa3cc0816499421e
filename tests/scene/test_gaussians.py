"""Gaussians as a scene: drawn alone and among meshes, turned, and made from ellipsoids."""

import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from backlit import ArgumentError, Camera, Ellipsoids, Gaussians, render
from backlit.scene.camera import rotation_matrices
from backlit.scene.conversion import nearest_gaussians
from backlit.scene.turning import turned
from sample_scenes import gaussians, square

C0 = 0.28209479177387814
FRONT = Camera.look_at((0, 0, 4), width=33, height=33)


def red_ball(x=0.0, **fields):
    color = (torch.tensor([[[1.0, 0, 0]]]) - 0.5) / C0
    shape = torch.tensor([[x, 0, 0]]), torch.full((1, 3), 0.2), torch.ones(1, 4)
    return Gaussians(*shape, torch.tensor([0.6]), color, **fields)


@pytest.mark.parametrize("projection", ["perspective", "orthographic", "fisheye"])
def test_a_splat_has_its_opacity_its_width_and_the_depth_of_its_centre(device, projection):
    camera = Camera.look_at((0, 0, 4), width=33, height=33, projection=projection)
    color, alpha, depth = (
        each[0].cpu() for each in render(red_ball().to(device), camera.to(device))
    )
    deviation = 0.2 * float(camera.intrinsics[0, 0]) / (1 if projection == "orthographic" else 4)
    assert_close(color[16, 16], torch.tensor([0.6, 0, 0]))
    assert alpha[16, 19] == pytest.approx(0.6 * math.exp(-4.5 / (deviation**2 + 0.3)), rel=1e-4)
    assert_close(depth[16, [16, 19]], torch.tensor([4.0, 4]))


def test_an_antialiased_splat_keeps_its_coverage_when_it_is_far_smaller_than_a_pixel():
    small = replace(red_ball(antialiased=True), scales=torch.full((1, 3), 0.02))
    deviation = 0.02 * float(FRONT.intrinsics[0, 0]) / 4
    assert render(small, FRONT).alpha.sum() == pytest.approx(
        0.6 * 2 * math.pi * deviation**2, rel=0.1
    )


@pytest.mark.parametrize(("z", "seen"), [(-0.01, [0.6, 0, 0.4]), (0.01, [0.0, 0, 1])])
def test_a_mesh_hides_the_splats_behind_it_and_no_others(device, z, seen):
    # Off the axis, where a depth is 4% less than the distance along its ray.
    x = 12 * 4 / float(FRONT.intrinsics[0, 0])
    scene = [red_ball(x).to(device), square((0, 0, z), 3.0, (0, 0, 1)).to(device)]
    assert_close(render(scene, FRONT.to(device)).color[0, 16, 28].cpu(), torch.tensor(seen))


def test_gradients_reach_the_splats_and_a_mesh_among_them():
    scene = gaussians()._map(lambda tensor: tensor.requires_grad_())
    card = square(half=0.5, color=(0, 0, 1))._map(
        lambda t: t.clone().requires_grad_(t.is_floating_point())
    )
    sum(each.square().sum() for each in render([scene, card], FRONT)).backward()
    for leaf in (*list(vars(scene).values())[1:6], card.vertices, card.colors):
        assert leaf.grad.isfinite().all()
        assert leaf.grad.any()


@pytest.mark.parametrize("vector", [(0.3, -1.1, 2.0), (math.pi, 0, 0), (0, 0, 0)])
@pytest.mark.parametrize("degree", [0, 4])
def test_a_turned_scene_looks_the_same_from_a_camera_that_turned_with_it(vector, degree):
    scene, vectors = gaussians(degree=degree), torch.tensor([vector]).float()
    pose = FRONT.world_to_camera.clone()
    pose[0, :3, :3] @= (rotation := rotation_matrices(vectors)[0]).T
    image = render(turned(scene, rotation), replace(FRONT, world_to_camera=pose))
    assert_close(image.color, render(scene, FRONT).color, rtol=0, atol=1e-4)


@pytest.mark.parametrize("semi_axes", [(0.5, 0.5, 0.5), (0.8, 0.4, 0.1)])
def test_the_nearest_gaussian_covers_as_much_as_a_thin_ellipsoid_in_the_same_colour(semi_axes):
    ball, scales = red_ball(), torch.tensor([semi_axes])
    solid = Ellipsoids(ball.means, scales, torch.eye(4)[:1], 0.1 / scales.amin(1), ball.features)
    camera = FRONT.resized(96, 96)
    theirs, ours = render(solid, camera), render(nearest_gaussians(solid), camera)
    assert ours.alpha.sum().item() == pytest.approx(theirs.alpha.sum().item(), rel=0.1)
    assert_close(
        ours.color[0, 48, 48] / ours.alpha[0, 48, 48],
        theirs.color[0, 48, 48] / theirs.alpha[0, 48, 48],
    )


def test_harmonics_must_fill_their_degree():
    with pytest.raises(
        ArgumentError, match=r"`features` must be \[1, 1 or 4 or 9 or 16 or 25, 3\]"
    ):
        replace(red_ball(), features=torch.zeros(1, 5, 3))
