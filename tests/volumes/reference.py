"""A slow, plain raymarcher in float64 that shares nothing with the kernels, and scenes to try."""

import math

import torch
from torch.nn.functional import grid_sample

POSES = ("positions", "rotations", "scales")


def look_up(grids, points):
    """Grids [K, D, H, W, C] at points [R, I, K, 3], as [R, I, K, C]."""
    at = points.permute(2, 0, 1, 3)[:, None]
    return grid_sample(grids.movedim(-1, 1), at, align_corners=True)[:, :, 0].permute(2, 3, 0, 1)


def samples(
    origins,
    directions,
    positions,
    rotations,
    scales,
    templates,
    *,
    step,
    tmin,
    tmax,
    warps=None,
    fade_scale=8.0,
    fade_exponent=8.0,
):
    """Every box at every step of flat rays: t, colour, thickness, inside, and where it looks."""
    tmin, tmax = (
        torch.as_tensor(end, dtype=torch.float64).expand(len(origins)) for end in (tmin, tmax)
    )
    t = tmin[:, None] + step * torch.arange(math.ceil((tmax - tmin).max().item() / step)).double()
    lengths = (tmax[:, None] - t).clamp(0, step)
    x = origins[:, None] + t[..., None] * directions[:, None]
    y = torch.einsum("rikd,kdj->rikj", x[:, :, None] - positions, rotations) / scales
    inside = (y.abs() < 1).all(-1) & (lengths > 0)[..., None]
    y = y.where(inside[..., None], 0.5)
    z = y if warps is None else look_up(warps, y)
    color, density = look_up(templates, z).split([3, 1], -1)
    fade = (-fade_scale * y.abs().pow(fade_exponent).sum(-1)).exp()
    thickness = density[..., 0] * fade * lengths[..., None] * inside
    return t[..., None].expand_as(thickness), color, thickness, inside, z


def march(
    origins, directions, accumulation="additive", min_transmittance=1e-4, additivity=0.5, **scene
):
    """Colour, opacity and depth, for the arguments of `march_volumes` without a batch."""
    shape = directions.shape[:-1]
    for end in ("tmin", "tmax"):
        if torch.is_tensor(scene[end]):
            scene[end] = scene[end].flatten()
    t, color, thickness, _, _ = samples(origins.reshape(-1, 3), directions.reshape(-1, 3), **scene)

    total, limit = thickness.flatten(1).cumsum(1), 1
    if accumulation == "additive":
        opacity = total
    elif accumulation == "multiplicative":
        opacity, limit = 1 - (-total).exp(), 1 - min_transmittance
    else:
        tau = 1 / (1 - additivity)
        opacity = tau * (1 - (-total / tau).exp())
    reached = (opacity >= limit).int()
    counts = reached.cumsum(1) - reached == 0
    weights = opacity.clamp(max=1).diff(dim=1, prepend=torch.zeros_like(total[:, :1])) * counts
    return (
        (weights[..., None] * color.flatten(1, 2)).sum(1).view(*shape, 3),
        weights.sum(1).view(shape),
        (weights * t.flatten(1)).sum(1).view(shape),
    )


def make_scene(count=6, image=(5, 9), voxels=(3, 4, 5), density=3.0, size=0.45, warp=None):
    """Arguments of `march_volumes` in float64: overlapping boxes, seen from z = -2."""

    def uniform(*shape):
        return torch.rand(*shape, dtype=torch.float64)

    rows, columns = torch.meshgrid(*(torch.linspace(-0.3, 0.3, n) for n in image), indexing="ij")
    directions = torch.stack([columns, rows, torch.ones_like(rows)], -1) + 0.01 * uniform(*image, 3)
    scene = {
        "origins": torch.tensor([0, 0, -2]) + 0.01 * uniform(*image, 3),
        "directions": directions,
        "positions": uniform(count, 3) - 0.5,
        "rotations": torch.linalg.qr(uniform(count, 3, 3) - 0.5).Q.contiguous(),
        "scales": size * (0.6 + 0.8 * uniform(count, 3)),
        "templates": uniform(count, *voxels, 4) * torch.tensor([1, 1, 1, density]),
        "tmin": 0.8 + 0.3 * uniform(*image),
        "tmax": 2.1 + uniform(*image),
        "step": 0.07,
    }
    if warp:
        axes = torch.meshgrid(*(torch.linspace(-1, 1, n) for n in warp), indexing="ij")
        scene["warps"] = torch.stack(axes[::-1], -1) + 0.8 * (uniform(count, *warp, 3) - 0.5)
    return scene


def moved(scene, device, dtype=None):
    return {k: v.to(device, dtype) if torch.is_tensor(v) else v for k, v in scene.items()}


def differentiate(function, scene, only=None):
    """The outputs, then the gradients of a fixed weighted sum of them, by name and on the CPU."""
    names = only or [name for name, value in scene.items() if torch.is_tensor(value)]
    leaves = {name: scene[name].detach().requires_grad_() for name in names}
    outputs = function(**scene | leaves)
    loss = sum(
        (each * (0.3 + torch.arange(each.numel()).add(i).sin().view(each.shape)).to(each)).sum()
        for i, each in enumerate(outputs)
    )
    results = dict(zip(("color", "opacity", "depth"), outputs, strict=False))
    results |= zip(names, torch.autograd.grad(loss, list(leaves.values())), strict=True)
    return {name: result.detach().cpu() for name, result in results.items()}


def assert_agree(got, expected, tolerance):
    """Each error is measured against the greatest magnitude in its array."""
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        assert got[name].shape == value.shape, name
        error = (got[name].double() - value).abs().max()
        assert error <= tolerance * value.abs().max(), f"{name}: {error / value.abs().max():.1e}"
