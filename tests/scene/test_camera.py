import math
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from backlit import ArgumentError, Camera

LENSES = [
    ("perspective", None),
    ("perspective", [-0.2, 0.05, 0.01, -0.02]),
    ("perspective", [-0.2, 0.05, 0.01, -0.02, 0.01, 0.1, -0.02, 0.003]),
    ("fisheye", None),
    ("fisheye", [0.05, -0.01, 0.003, -0.001]),
    ("orthographic", None),
]


def through(lens, width=12, height=9):
    projection, coefficients = lens
    eyes = torch.tensor([[1.0, 2, 3], [-2, 0.5, 1]], dtype=torch.float64)
    camera = Camera.look_at(eyes, width=width, height=height, fov=55, projection=projection)
    distortion = None if coefficients is None else eyes.new_tensor([coefficients] * 2)
    return replace(camera, distortion=distortion)


def test_look_at_has_x_to_the_right_and_y_up_in_the_picture():
    camera = Camera.look_at((0, 0, 2), width=200, height=100, fov=90)
    pixels, depths = camera.project(torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 1]]))
    assert_close(pixels[0], torch.tensor([[100.0, 50], [125, 50], [100, 0]]))
    assert_close(depths[0], torch.tensor([2.0, 2, 1]))


def test_orbit_places_the_eye_and_works_at_the_poles():
    camera = Camera.orbit([0, 90, 0], [0, 0, 90], 2, (1, 0, 0), width=8, height=8)
    assert_close(camera.positions, torch.tensor([[1.0, 0, 2], [3, 0, 0], [1, 2, 0]]))
    z_up = Camera.orbit([0, 90], 0, 2, up=(0, 0, 1), width=8, height=8)
    assert_close(z_up.positions, torch.tensor([[2.0, 0, 0], [0, 2, 0]]))


def test_distortion_follows_opencv():
    k1, k2, p1, p2, k3, k4, k5, k6 = coefficients = LENSES[2][1]
    matrix = torch.tensor([[100.0, 0, 40], [0, 90, 30], [0, 0, 1]])
    camera = Camera.from_opencv(matrix, torch.eye(4), 80, 60, distortion=torch.tensor(coefficients))
    x, y = 0.3, -0.2
    r2 = x * x + y * y
    radial = (1 + k1 * r2 + k2 * r2**2 + k3 * r2**3) / (1 + k4 * r2 + k5 * r2**2 + k6 * r2**3)
    u = 100 * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)) + 40
    v = 90 * (y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y) + 30
    assert_close(camera.project(torch.tensor([[2 * x, 2 * y, 2]]))[0][0, 0], torch.tensor([u, v]))


def test_a_fisheye_is_equidistant_even_behind_itself():
    camera = Camera.look_at(
        (0, 0, 0), (0, 0, -1), width=300, height=300, fov=300, projection="fisheye"
    )
    pixels, _ = camera.project(torch.tensor([[1.0, 0, 1], [0, 0, -1]]))
    assert_close(pixels[0], torch.tensor([[150.0 + 135, 150], [150, 150]]))


@pytest.mark.parametrize("lens", LENSES)
def test_rays_project_back_to_their_pixels(device, lens):
    camera = through(lens).to(device)
    offsets = torch.rand(2, 9, 12, 2, dtype=torch.float64, device=device)
    origins, directions = camera.rays(offsets)
    pixels, _ = camera.project((origins + 2.5 * directions).flatten(1, 2))
    corners = torch.cartesian_prod(torch.arange(9), torch.arange(12)).flip(1).to(device)
    assert_close(pixels, corners + offsets.flatten(1, 2))
    assert_close(directions.norm(dim=-1), torch.ones_like(offsets[..., 0]))


@pytest.mark.parametrize("lens", LENSES)
def test_rays_are_differentiable_in_pose_and_calibration(lens):
    camera = through(lens, 3, 3)

    def rays(rotation, translation, intrinsics, distortion=None):
        changed = replace(camera, intrinsics=intrinsics, distortion=distortion)
        return changed.moved(rotation, translation).rays()

    zero = torch.zeros(2, 3, dtype=torch.float64)
    inputs = [zero, zero, camera.intrinsics, camera.distortion]
    leaves = [each.clone().requires_grad_() for each in inputs if each is not None]
    assert torch.autograd.gradcheck(rays, leaves)


@pytest.mark.parametrize("lens", LENSES)
def test_projection_is_differentiable_in_points_pose_and_calibration(device, lens):
    camera = through(lens).to(device)

    def project(points, pose, intrinsics, distortion=None):
        changed = replace(
            camera, world_to_camera=pose, intrinsics=intrinsics, distortion=distortion
        )
        return changed.project(points)

    points = torch.rand(4, 3, dtype=torch.float64, device=device)
    points[0] = 0  # On the axis.
    inputs = [points, camera.world_to_camera, camera.intrinsics, camera.distortion]
    leaves = [each.clone().requires_grad_() for each in inputs if each is not None]
    assert torch.autograd.gradcheck(project, leaves, nondet_tol=1e-10)


def test_a_camera_does_not_see_behind_itself_or_beyond_a_fold(device):
    # r (1 - r² / 3) is back at the centre of the picture for r² = 3.
    distortion = torch.tensor([[-1 / 3, 0, 0, 0]])
    camera = Camera(torch.eye(4)[None], torch.tensor([[20.0, 20, 10, 10]]), 20, 20)
    camera = replace(camera, distortion=distortion).to(device)
    points = torch.tensor([[0.2, 0, 1], [0.8, 0, 1], [3**0.5, 0, 1], [0, 0, -1]], device=device)
    assert camera.sees(points).tolist() == [[True, False, False, False]]


@pytest.mark.parametrize(
    "projection",
    [
        [[1.5, 0, 0.1, 0], [0, 2, -0.2, 0], [0, 0, -1.1, -0.2], [0, 0, -1, 0]],
        [[0.5, 0, 0, 0.1], [0, 0.7, 0, -0.2], [0, 0, -0.2, -1], [0, 0, 0, 1]],
    ],
)
def test_opengl_matrices_give_the_upright_picture(projection):
    projection, view = torch.tensor(projection), torch.eye(4)
    view[:3, 3] = torch.tensor([0.2, -0.1, -4])
    points = torch.rand(5, 3)
    clip = torch.cat([points, torch.ones(5, 1)], 1) @ (projection @ view).T
    expected = (clip[:, :2] / clip[:, 3:] * torch.tensor([1, -1]) + 1) * torch.tensor([20, 15])

    camera = Camera.from_opengl(view, projection, 40, 30)
    assert_close(camera.project(points)[0][0], expected)
    ours = camera.clip_positions(points)[0]
    assert_close((ours[:, :2] / ours[:, 3:] + 1) * torch.tensor([20, 15]), expected)
    assert (ours[:, 2].abs() < ours[:, 3]).all()


def test_moved_turns_by_the_rotation_vector():
    camera = Camera(torch.eye(4)[None], torch.ones(1, 4), 2, 2)
    moved = camera.moved(torch.tensor([[0, 0, math.pi / 2]]), torch.tensor([[0.0, 0, 5]]))
    assert_close(moved.to_camera(torch.tensor([[1.0, 0, 0]])), torch.tensor([[[0.0, 1, 5]]]))


def test_geometry_keeps_its_precision_under_autocast_and_tf32(device):
    points, motion = 30 + torch.randn(64, 3, device=device), torch.full((1, 3), 0.1, device=device)

    def geometry():
        camera = Camera.orbit(20, 10, 9, points.mean(0), width=2000, height=2000)
        camera = camera.moved(motion, motion)
        return camera.positions, camera.clip_positions(points), camera.project(points)

    expected = geometry()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device.type, torch.bfloat16):
            assert_close(geometry(), expected, rtol=0, atol=0)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_indexing_and_stacking_are_inverses():
    camera = through(LENSES[1])
    restacked = Camera.stack([camera[0], camera[1:]])
    assert_close(restacked.rays(), camera.rays())
    assert [len(each) for each in camera] == [1, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Camera(torch.eye(4), torch.ones(1, 4), 2, 2), r"`world_to_camera`.*\[4, 4\]"),
        (
            lambda: Camera(torch.eye(4)[None], torch.ones(2, 4), 2, 2),
            r"`intrinsics` must be \[1, 4",
        ),
        (lambda: Camera.look_at((0, 1, 0), width=2, height=2), "parallel to `up`"),
        (lambda: Camera.look_at((0, 0, 1), width=0, height=2), "`width` must be positive"),
        (lambda: Camera.stack([through(LENSES[0]), through(LENSES[1])]), "must share"),
        (lambda: through(LENSES[3]).clip_positions(torch.ones(1, 3)), "no clip space"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ArgumentError, match=message):
        make()
