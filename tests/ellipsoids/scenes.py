"""Small scenes, and ways to compare two renderers on them."""

import torch

from backlit.scene import Camera
from backlit.torch import camera_rays, render_ellipsoids, trace_ellipsoids


def cloud(count=12, coefficients=1, size=0.4, density=2.0, spread=0.5):
    """Means, scales, quaternions, densities and features, round the world's origin."""
    return [
        spread * torch.randn(count, 3),
        size * (0.3 + torch.rand(count, 3)),
        torch.randn(count, 4),
        density * torch.rand(count),
        torch.randn(count, coefficients, 3),
    ]


def spheres(means, radii, densities, colors=None):
    means = torch.as_tensor(means, dtype=torch.float32)
    count = len(means)
    radii, densities = (torch.as_tensor(v).float().expand(count) for v in (radii, densities))
    colors = torch.rand(count, 3) if colors is None else torch.tensor(colors)
    quats = torch.tensor([1.0, 0, 0, 0]).repeat(count, 1)
    features = (colors[:, None] - 0.5) * 2 * torch.pi**0.5
    return [means, radii[:, None].repeat(1, 3), quats, densities.clone(), features]


def rays(count=24, distance=3.0):
    """Origins, and directions of any length that pass near the world's origin."""
    origins = distance * torch.nn.functional.normalize(torch.randn(count, 3), dim=-1)
    return [origins, (0.3 * torch.randn(count, 3) - origins) * (0.5 + torch.rand(count, 1))]


def ray_along_z(x=0.0, y=0.0):
    return [torch.tensor([[x, y, 0.0]]), torch.tensor([[0.0, 0, 1]])]


def cameras(resolution, count=1, distance=3.0, fov=40):
    """Poses and intrinsics that look at the world's origin."""
    height, width = resolution
    turns = 25 + 110 * torch.arange(count)
    camera = Camera.orbit(turns, 15, distance, width=width, height=height, fov=fov)
    return [camera.world_to_camera.contiguous(), camera.intrinsics.contiguous()]


def by_tracing(*tensors, resolution, lens="pinhole", lens_coefficients=None, jitter=None, **rest):
    """`render_ellipsoids` without tiles."""
    origins, directions = camera_rays(
        *tensors[5:], resolution, lens=lens, lens_coefficients=lens_coefficients, jitter=jitter
    )
    if lens != "orthographic":
        origins = origins[:, None, None].expand_as(directions)
    return trace_ellipsoids(*tensors[:5], origins, directions, **rest)


def by_tiles(*tensors, resolution, **rest):
    return render_ellipsoids(*tensors, resolution, **rest)


def differentiated(function, tensors, device="cpu", dtype=torch.float32, **options):
    """The four integrals, then each tensor's gradient for a fixed random loss, on the CPU."""
    leaves = [each.to(device, dtype, copy=True).requires_grad_() for each in tensors]
    options = {k: v.to(device, dtype) if torch.is_tensor(v) else v for k, v in options.items()}
    outputs = function(*leaves, **options)[:4]
    generator = torch.Generator().manual_seed(1)
    weights = [torch.randn(each.shape, generator=generator).to(each) for each in outputs]
    gradients = torch.autograd.grad(outputs, leaves, weights, materialize_grads=True)
    return [each.detach().cpu() for each in (*outputs, *gradients)]


def assert_alike(found, expected, values=1e-4, gradients=2e-3):
    """Compares the results of `differentiated`, each relative to its largest element."""
    assert expected[1].max() > 0, "the rays meet nothing"
    for index, (a, b) in enumerate(zip(found, expected, strict=True)):
        tolerance = (values if index < 4 else gradients) * b.abs().max().item() + 1e-12
        error = (a.double() - b.double()).abs().max().item()
        assert error <= tolerance, f"result {index} is off by {error:.3g}, not {tolerance:.3g}"
