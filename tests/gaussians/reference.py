"""Gaussian splatting by its definition: every splat at every pixel, differentiated by autograd.

It shares nothing with the kernels. There are no tiles, and even a lens's Jacobian is autograd's.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

LEAST_ALPHA = 1 / 255
LEAST_TRANSMITTANCE = 1e-4


class Projected(NamedTuple):
    """One camera's splats. Only `radii` means anything for those that are culled."""

    means2d: Tensor  # [P, 2]
    depths: Tensor  # [P]
    conics: Tensor  # [P, 2, 2]
    opacities: Tensor  # [P]
    radii: Tensor  # [P, 2]


class Rendered(NamedTuple):
    color: Tensor  # [N, H, W, D]
    opacity: Tensor  # [N, H, W]
    depth: Tensor | None  # [N, H, W]
    #: [N, H, W]: False where rounding to float32 might tip a threshold.
    firm: Tensor
    projected: list[Projected]
    #: For each camera, [P, H, W, 2]: the centres less the pixels, which keep their gradients.
    offsets: list[Tensor]


def rotations(quats):
    """The textbook's matrices, which are rotations for unit quaternions."""
    w, x, y, z = quats.unbind(-1)
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    return torch.stack([torch.stack(row, -1) for row in rows], -2)


def covariances_of(scales, quats):
    axes = rotations(quats / quats.norm(dim=-1, keepdim=True)) * scales[:, None]
    return axes @ axes.mT


def harmonics(directions):
    """The 25 real harmonics to degree 4, from the recurrence of the Legendre functions."""
    x, y, z = (directions / directions.norm(dim=-1, keepdim=True)).unbind(-1)
    values = {}
    cosine, sine = torch.ones_like(x), torch.zeros_like(x)  # Of (x + iy)^m.
    for m in range(5):
        before, legendre = 0, (-1) ** m * math.prod(range(1, 2 * m, 2)) * torch.ones_like(z)
        for degree in range(m, 5):
            ratio = math.factorial(degree - m) / math.factorial(degree + m)
            norm = math.sqrt((2 if m else 1) * (2 * degree + 1) / (4 * math.pi) * ratio)
            values[degree, -m] = norm * legendre * sine
            values[degree, m] = norm * legendre * cosine
            following = ((2 * degree + 1) * z * legendre - (degree + m) * before) / (degree + 1 - m)
            before, legendre = legendre, following
        cosine, sine = cosine * x - sine * y, cosine * y + sine * x
    return torch.stack([values[key] for key in sorted(values)], -1)


def shade(coefficients, directions, degree):
    count = (degree + 1) ** 2
    terms = harmonics(directions)[:, :count, None] * coefficients[:, :count]
    return (0.5 + terms.sum(1)).clamp(min=0)


def image_plane(point, lens, coefficients):
    """Where a lens takes one point of the camera's frame, before the intrinsics."""
    xy, z = point[:2], point[2]
    if lens == "orthographic":
        return xy
    k = torch.cat([coefficients, coefficients.new_zeros(8 - len(coefficients))])
    if lens == "fisheye":
        squared = (xy @ xy) / z**2
        off_axis = squared > 1e-8
        tangent = torch.where(off_axis, squared, 1).sqrt()
        ratio = torch.where(off_axis, tangent.atan() / tangent, 1 - squared / 3)
        t = ratio**2 * squared
        return xy / z * ratio * (1 + k[0] * t + k[1] * t**2 + k[2] * t**3 + k[3] * t**4)
    u, v = xy / z
    r = u * u + v * v
    radial = (1 + k[0] * r + k[1] * r**2 + k[4] * r**3) / (1 + k[5] * r + k[6] * r**2 + k[7] * r**3)
    return torch.stack(
        [
            u * radial + 2 * k[2] * u * v + k[3] * (r + 2 * u * u),
            v * radial + 2 * k[3] * u * v + k[2] * (r + 2 * v * v),
        ]
    )


def project(
    means,
    covariances,
    opacities,
    world_to_camera,
    intrinsics,
    resolution,
    lens="pinhole",
    lens_coefficients=None,
    *,
    antialiased=False,
    near=0.01,
    far=math.inf,
    blur=0.3,
    min_radius=0,
    min_compensation=0,
):
    linear, shift = world_to_camera[:3, :3], world_to_camera[:3, 3]
    focal, principal = intrinsics[:2], intrinsics[2:]
    size = means.new_tensor(resolution[::-1])
    coefficients = means.new_zeros(0) if lens_coefficients is None else lens_coefficients

    def to_pixels(point):
        return focal * image_plane(point, lens, coefficients) + principal

    points = means @ linear.T + shift
    depths = points[:, 2]
    means2d = torch.vmap(to_pixels)(points)

    # A perspective is linearised no further than 15% outside the picture.
    if lens in ("pinhole", "opencv"):
        low, high = ((share * size - principal) / focal for share in (-0.15, 1.15))
        slopes = (points[:, :2] / depths[:, None]).clamp(low, high)
        points = torch.cat([slopes * depths[:, None], depths[:, None]], -1)
    to_screen = torch.vmap(torch.func.jacrev(to_pixels))(points) @ linear

    sharp = to_screen @ covariances @ to_screen.mT
    blurred = sharp + blur * torch.eye(2, dtype=sharp.dtype)
    if antialiased:
        ratio = (sharp.det() / blurred.det()).clamp(min=max(min_compensation**2, 1e-300))
        opacities = opacities * ratio.sqrt()

    reach = (2 * (255 * opacities).log()).sqrt().clamp(max=3.33)
    radii = (reach[:, None] * blurred.diagonal(dim1=1, dim2=2).sqrt()).ceil()
    kept = (near <= depths) & (depths <= far) & (blurred.det() > 0) & (opacities >= LEAST_ALPHA)
    kept &= (radii > min_radius).any(-1) & ((means2d + radii > 0) & (means2d - radii < size)).all(
        -1
    )
    radii = torch.where(kept[:, None], radii, 0).int()
    return Projected(means2d, depths, blurred.inverse(), opacities, radii)


def blend(splats, features, resolution, max_alpha=0.999, max_depth=None):
    """The sum of the weighted features, the transmittance, `Rendered.firm` and `.offsets`."""
    rows, columns = torch.meshgrid(*map(torch.arange, resolution), indexing="ij")
    offsets = splats.means2d[:, None, None] - (torch.stack([columns, rows], -1) + 0.5)
    if offsets.requires_grad:
        offsets.retain_grad()
    exponents = 0.5 * (offsets * (offsets @ splats.conics[:, None])).sum(-1)
    unclamped = (splats.opacities[:, None, None] * (-exponents).exp()).unbind()

    total = features.new_zeros(*resolution, features.shape[-1])
    transmittance = features.new_ones(resolution)
    running, firm = torch.ones(2, *resolution, dtype=torch.bool)
    for i in splats.depths.float().argsort(stable=True).tolist():
        if not splats.radii[i].any():
            continue
        if max_depth is not None:
            running = running & (splats.depths[i] <= max_depth)
        alpha = unclamped[i].clamp(max=max_alpha)
        alpha = torch.where(alpha >= LEAST_ALPHA, alpha, 0)
        after = transmittance * (1 - alpha)
        margins = [
            unclamped[i] / LEAST_ALPHA,
            unclamped[i] / max_alpha,
            after / LEAST_TRANSMITTANCE,
        ]
        firm = firm & (~running | ((torch.stack(margins) - 1).abs() > 1e-3).all(0))

        running = running & (after > LEAST_TRANSMITTANCE)
        total = total + torch.where(running, alpha * transmittance, 0)[..., None] * features[i]
        transmittance = torch.where(running, after, transmittance)
    return total, transmittance, firm, offsets


def render_gaussians(
    means,
    scales,
    quats,
    opacities,
    features,
    world_to_camera,
    intrinsics,
    resolution,
    *,
    degree=None,
    covariances=None,
    lens="pinhole",
    lens_coefficients=None,
    background=None,
    depth=None,
    max_depth=None,
    max_alpha=0.999,
    **options,
):
    """As `backlit.torch.render_gaussians`, for finite input on the CPU."""
    if covariances is None:
        covariances = covariances_of(scales, quats)
    else:
        covariances = covariances.triu() + covariances.triu(1).mT
    shared_features = features.ndim == (2 if degree is None else 3)

    views = []
    for n, pose in enumerate(world_to_camera):
        coefficients = None if lens_coefficients is None else lens_coefficients[n]
        camera = (pose, intrinsics[n], resolution, lens, coefficients)
        splats = project(means, covariances, opacities, *camera, **options)

        colors = features if shared_features else features[n]
        if degree is not None:
            colors = shade(colors, means + pose[:3, :3].inverse() @ pose[:3, 3], degree)
        depths = 1 / splats.depths if depth == "inverse" else splats.depths
        channels = torch.cat([colors, depths[:, None]], -1)

        limit = None if max_depth is None else max_depth[n]
        total, transmittance, firm, offsets = blend(splats, channels, resolution, max_alpha, limit)
        color = total[..., :-1]
        if background is not None:
            color = color + transmittance[..., None] * background[n]
        views.append((color, 1 - transmittance, total[..., -1], firm, splats, offsets))

    *images, projected, offsets = zip(*views, strict=True)
    color, opacity, depths, firm = map(torch.stack, images)
    return Rendered(color, opacity, depths if depth else None, firm, [*projected], [*offsets])
