"""Rays against OpenCV's forward models, written out."""

import pytest
import torch

from backlit.torch import camera_rays
from ellipsoids.scenes import cameras

LENSES = {
    "pinhole": None,
    "opencv": [-0.15, 0.05, 0.01, -0.02, 0.01, 0.1, -0.02, 0.005],
    "fisheye": [0.03, -0.01, 0.002, -0.0001],
}


def sensed(points, lens, k):
    x, y, z = points.unbind(-1)
    if lens == "fisheye":
        angle = torch.atan2(x.hypot(y), z)
        radius = angle * (1 + sum(c * angle ** (2 * i + 2) for i, c in enumerate(k)))
        return torch.stack([x, y], -1) * (radius / x.hypot(y))[..., None]
    k1, k2, p1, p2, k3, k4, k5, k6 = k or [0] * 8
    x, y = x / z, y / z
    s = x * x + y * y
    radial = (1 + k1 * s + k2 * s**2 + k3 * s**3) / (1 + k4 * s + k5 * s**2 + k6 * s**3)
    u = x * radial + 2 * p1 * x * y + p2 * (s + 2 * x * x)
    return torch.stack([u, y * radial + p1 * (s + 2 * y * y) + 2 * p2 * x * y], -1)


def arguments(lens, size, device, dtype):
    poses, intrinsics = cameras(size, 2, fov=120 if lens == "fisheye" else 50)
    intrinsics += 0.2 * torch.rand(2, 4)
    tensors = [poses, intrinsics, torch.rand(2, *size, 2) - 0.5]
    if LENSES[lens]:
        tensors.append(torch.tensor([LENSES[lens]] * 2))
    return [each.to(device, dtype) for each in tensors]


def cast(lens, poses, intrinsics, jitter, coefficients=None):
    size = jitter.shape[1:3]
    return camera_rays(
        poses, intrinsics, size, lens=lens, lens_coefficients=coefficients, jitter=jitter
    )


@pytest.mark.parametrize("lens", LENSES)
def test_each_ray_projects_onto_its_pixel(device, dtype, lens):
    tensors = arguments(lens, (6, 8), device, dtype)
    origins, directions = (each.cpu() for each in cast(lens, *tensors))
    poses, intrinsics, jitter = (each.cpu() for each in tensors[:3])
    points = origins[:, None, None] + 2 * directions
    local = torch.einsum("nij,nhwj->nhwi", poses[:, :3, :3], points) + poses[:, None, None, :3, 3]
    focal, centre = intrinsics[:, None, None].chunk(2, -1)
    pixels = torch.stack(torch.meshgrid(torch.arange(8), torch.arange(6), indexing="xy"), -1)
    found = sensed(local, lens, LENSES[lens]) * focal + centre
    torch.testing.assert_close(found, pixels + 0.5 + jitter, rtol=0, atol=2e-5)
    torch.testing.assert_close(directions.norm(dim=-1), torch.ones(2, 6, 8, dtype=dtype))


@pytest.mark.parametrize("lens", LENSES)
def test_gradients_match_finite_differences(device, lens):
    leaves = [each.requires_grad_() for each in arguments(lens, (3, 4), device, torch.float64)]
    assert torch.autograd.gradcheck(
        lambda *tensors: cast(lens, *tensors), leaves, fast_mode=True, nondet_tol=1e-10
    )


def test_pixels_beyond_a_fold_of_the_lens_have_no_ray(device):
    # r (1 - r² / 3) peaks at 2 / 3.
    intrinsics = torch.tensor([[10.0, 10, 0.5, 0.5]], device=device)
    coefficients = torch.tensor([[-1 / 3]], device=device)
    pose = torch.eye(4, device=device)[None]
    rays = camera_rays(pose, intrinsics, (1, 30), lens="opencv", lens_coefficients=coefficients)
    assert rays[1][0, 0].any(-1).tolist() == [True] * 7 + [False] * 23
