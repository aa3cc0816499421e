"""Seeded meshes, and ways to compare results."""

import math

import torch


def soup(count, radius, images=1):
    """Unconnected triangles in perspective, of about `radius` in device coordinates."""
    centres = 2 * torch.rand(images, count, 1, 2) - 1
    xy = centres + radius * (2 * torch.rand(images, count, 3, 2) - 1)
    z = 1.8 * torch.rand(images, count, 3, 1) - 0.9
    # With these numbers every step of the projection is exact, so snapping cannot be in doubt.
    w = 2.0 ** torch.randint(-1, 2, z.shape)
    positions = torch.cat([(xy * 4096).round() / 4096, z, torch.ones_like(z)], -1) * w
    return positions.flatten(1, 2), torch.arange(3 * count, dtype=torch.int32).reshape(-1, 3)


def grid(rows, columns, wrap=False):
    """The points [V, 2] of a grid over the unit square, and its triangles."""
    i, j = torch.meshgrid(torch.arange(rows + 1), torch.arange(columns + 1), indexing="ij")
    index = i * (columns + 1) + (j % columns if wrap else j)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    triangles = torch.stack([a, b, c, a, c, d], -1).reshape(-1, 3).int()
    return torch.stack([j / columns, i / rows], -1).reshape(-1, 2), triangles


def sphere(rings):
    """A closed unit sphere whose triangles face outwards, with texture coordinates."""
    uv, triangles = grid(rings, 2 * rings, wrap=True)
    around, up = 2 * math.pi * uv[:, 0], math.pi * (uv[:, 1] - 0.5)
    radius = up.cos()
    # One vertex at each pole.
    triangles = triangles.clamp(2 * rings, rings * (2 * rings + 1))
    return torch.stack([radius * around.cos(), radius * around.sin(), up.sin()], -1), triangles, uv


def rotations(count):
    skew = 2 * torch.randn(count, 3, 3)
    return torch.linalg.matrix_exp(skew - skew.mT)


def project(points, focal=2.0, near=0.1, far=10.0):
    """From OpenGL's camera space to clip space."""
    x, y, z = points.unbind(-1)
    depth = (-z * (far + near) - 2 * far * near) / (far - near)
    return torch.stack([focal * x, focal * y, depth, -z], -1)


def ball(rings=4, images=1):
    """Views of a lumpy sphere."""
    points, triangles, uv = sphere(rings)
    points = points * (1 + 0.15 * torch.sin(5 * points).sum(-1, keepdim=True))
    return project(points @ rotations(images) - torch.tensor([0, 0, 3.2])), triangles, uv


def leaves(device, dtype, *tensors):
    return [t.detach().to(device, dtype).requires_grad_() for t in tensors]


def assert_close(got, want, tolerance):
    """Within `tolerance` of the largest expected value."""
    scale = want.detach().abs().max().item() if want.numel() else 0
    torch.testing.assert_close(
        got.cpu().double(), want.cpu().double(), rtol=0, atol=tolerance * scale
    )


def assert_same_function(outputs, inputs, expected, expected_inputs, tolerance):
    """The outputs agree, and so do the gradients of a random loss on them."""
    weights = [torch.randn(output.shape, dtype=torch.float64) for output in outputs]

    def gradients(results, sources):
        loss = sum((r * w.to(r)).sum() for r, w in zip(results, weights, strict=True))
        return torch.autograd.grad(loss, sources, materialize_grads=True)

    got = [*outputs, *gradients(outputs, inputs)]
    want = [*expected, *gradients(expected, expected_inputs)]
    for a, b in zip(got, want, strict=True):
        assert_close(a, b, tolerance)


def check_finite_differences(function, inputs):
    assert torch.autograd.gradcheck(function, inputs, eps=1e-7, nondet_tol=1e-9, fast_mode=True)


def tolerance_of(dtype):
    return 2e-4 if dtype == torch.float32 else 1e-10
