"""Small scenes as keyword arguments, and the comparison of a renderer with the reference."""

import torch

from backlit.torch import render_gaussians
from ellipsoids import scenes as ellipsoid_scenes
from gaussians import reference

#: Neither side is a multiple of a tile's.
SIZE = (21, 35)

PER_SPLAT = ("means", "scales", "quats", "opacities", "features")
IMAGES = ("color", "opacity", "depth")

#: Each lens, with as many coefficients as it takes.
LENSES = {
    "pinhole": [],
    "opencv": [0.1, -0.02, 0.01, -0.02, 0.01, 0.03, 0.01, 0.002],
    "fisheye": [0.05, -0.02, 0.01, 0.002],
    "orthographic": [],
}


def cloud(count=20, degree=None, channels=3, size=0.15, spread=0.5):
    """Gaussians round the world's origin, with harmonics of that degree or else plain colours."""
    shape = (channels,) if degree is None else ((degree + 1) ** 2, 3)
    return {
        "means": spread * torch.randn(count, 3),
        "scales": size * (0.2 + torch.rand(count, 3)),
        "quats": torch.randn(count, 4),
        "opacities": 0.05 + 0.95 * torch.rand(count),
        "features": torch.randn(count, *shape),
        "degree": degree,
    }


def cameras(count=1, lens="pinhole", resolution=SIZE):
    """They look at the world's origin, with pixels that are neither square nor centred."""
    poses, intrinsics = ellipsoid_scenes.cameras(resolution, count)
    intrinsics = intrinsics * (0.9 + 0.2 * torch.rand(count, 4))
    if lens == "orthographic":
        intrinsics[:, :2] /= 3
    coefficients = torch.tensor(LENSES[lens]) * (0.5 + torch.rand(count, 1))
    return {
        "world_to_camera": poses,
        "intrinsics": intrinsics,
        "resolution": resolution,
        "lens": lens,
        "lens_coefficients": coefficients if LENSES[lens] else None,
    }


def ahead(points, scales, opacities, colors, resolution=(9, 9), focal=10.0):
    """Round Gaussians before one camera, which is at the origin and looks through a pixel."""
    count = len(points)
    height, width = resolution
    return {
        "means": torch.as_tensor(points).float(),
        "scales": torch.as_tensor(scales).float().expand(3, count).T.clone(),
        "quats": torch.tensor([1.0, 0, 0, 0]).repeat(count, 1),
        "opacities": torch.as_tensor(opacities).float().expand(count).clone(),
        "features": torch.as_tensor(colors).float(),
        "world_to_camera": torch.eye(4)[None],
        "intrinsics": torch.tensor([[focal, focal, width // 2 + 0.5, height // 2 + 0.5]]),
        "resolution": resolution,
    }


def moved(arguments, device, dtype=torch.float32):
    return {k: v.to(device, dtype) if torch.is_tensor(v) else v for k, v in arguments.items()}


def differentiated(arguments, device="cpu", dtype=torch.float32, render=render_gaussians, mask=1):
    """The images, and each tensor's gradient for a fixed random loss, by name and on the CPU."""
    arguments = moved(arguments, device, dtype)
    leaves = {
        name: value.clone().requires_grad_()
        for name, value in arguments.items()
        if torch.is_tensor(value) and name != "max_depth"
    }
    result = render(**arguments | leaves)

    generator, images, loss = torch.Generator().manual_seed(1), {}, 0
    for name in IMAGES:
        if (image := getattr(result, name)) is not None:
            channels = image if name == "color" else image[..., None]
            images[name] = channels.cpu() * torch.as_tensor(mask)[..., None]
            loss += (images[name] * torch.randn(channels.shape, generator=generator)).sum()
    gradients = torch.autograd.grad(loss, [*leaves.values()], materialize_grads=True)
    found = images | dict(zip(leaves, gradients, strict=True))
    found["world_to_camera"] = found["world_to_camera"][:, :3]
    return {name: value.detach().cpu() for name, value in found.items()}


def assert_alike(found, expected, dtype=torch.float32):
    """Compares results of `differentiated`, each relative to its largest element."""
    assert expected["opacity"].any(), "nothing is in view"
    assert found.keys() == expected.keys()
    for name, wanted in expected.items():
        share = 1e-9 if dtype == torch.float64 else 2e-5 if name in IMAGES else 2e-4
        tolerance = share * float(wanted.abs().max()) + 1e-12
        error = float((found[name].double() - wanted).abs().max())
        assert error <= tolerance, f"{name} is off by {error:.3g}, not {tolerance:.3g}"


def assert_follows_reference(arguments, device, dtype=torch.float32):
    """At the pixels where rounding tips no threshold, which must be most."""
    firm = reference.render_gaussians(**moved(arguments, "cpu", torch.float64)).firm
    assert firm.float().mean() > 0.5
    expected = differentiated(arguments, "cpu", torch.float64, reference.render_gaussians, firm)
    assert_alike(differentiated(arguments, device, dtype, mask=firm), expected, dtype)
