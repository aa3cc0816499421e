"""A slow, plain renderer in double precision that shares nothing with the kernels.

Every ray meets every primitive, one sort makes the segments, and autograd does the rest.
"""

import math

import numpy as np
import torch
from torch.nn.functional import normalize


def harmonics(directions):
    """From the associated Legendre functions, [..., 16]."""
    x, y, z = directions.unbind(-1)
    columns = []
    for degree in range(4):
        for order in range(-degree, degree + 1):
            m = abs(order)
            legendre = np.polynomial.Legendre.basis(degree).deriv(m)
            powers = legendre.convert(kind=np.polynomial.Polynomial).coef
            polar = sum(float(c) * z**n for n, c in enumerate(powers))
            turn = math.prod([torch.complex(x, y)] * m, start=torch.complex(1 + 0 * x, 0 * x))
            ratio = math.factorial(degree - m) / math.factorial(degree + m)
            norm = (-1) ** m * math.sqrt((2 if m else 1) * (2 * degree + 1) / 4 / math.pi * ratio)
            columns.append(norm * polar * (turn.imag if order < 0 else turn.real))
    return torch.stack(columns, -1)


def to_local(quats, vectors):
    w, axis = normalize(quats, dim=-1).split([1, 3], -1)
    axis, vectors = torch.broadcast_tensors(axis, vectors)
    return vectors + 2 * torch.cross(axis, torch.cross(axis, vectors, -1) - w * vectors, -1)


def chords(means, scales, quats, origins, directions):
    """Entries, exits and whether there are any, [R, P] each."""
    u = to_local(quats, origins[:, None] - means) / scales
    e = to_local(quats, normalize(directions, dim=-1)[:, None]) / scales
    a, b = (e * e).sum(-1), (u * e).sum(-1)
    discriminant = a - torch.cross(u, e, -1).square().sum(-1)
    root = discriminant.where(discriminant > 0, 1).sqrt()
    return (-b - root) / a, (-b + root) / a, discriminant > 0


def trace(
    means, scales, quats, densities, features, origins, directions, tmin=0.0, tmax=1e6, ever=False
):
    """Colour, opacity, depth and distortion of rays [R, 3]."""
    tmin, tmax = (torch.as_tensor(t, dtype=torch.float64).reshape(-1, 1) for t in (tmin, tmax))
    entries, exits, crosses = chords(means, scales, quats, origins, directions)
    hits = crosses & (exits > tmin) & (entries < tmax)
    ends = torch.cat([entries.maximum(tmin), exits.minimum(tmax)], -1)
    cuts, order = ends.where(hits.repeat(1, 2), tmin).sort(stable=True)
    entered, left = (order.argsort()[:, None] <= torch.arange(cuts.shape[1] - 1)[:, None]).chunk(
        2, -1
    )
    sigmas = (entered & ~left & hits[:, None]) * densities

    basis = harmonics(normalize(directions, dim=-1))[:, : features.shape[1]]
    colors = 0.5 + torch.einsum("rk,pkc->rpc", basis, features)
    starts, lengths = cuts[:, :-1], cuts.diff()
    x = sigmas.sum(-1) * lengths
    light = (x - x.cumsum(-1)).exp()
    weights = -light * (-x).expm1()

    thick = x > 1e-4
    y = x.where(thick, 1)
    mean = (-(-y).expm1() / y).where(thick, 1 - x / 2 + x * x / 6)
    centroid = (1 / y + (-y).exp() / (-y).expm1()).where(thick, 0.5 - x / 12)
    within = (-(-2 * y).expm1() / y - 2 * (-y).exp()).where(thick, x * x / 3)
    places = starts + lengths * centroid
    if ever:
        places = 11 * (1 - (1 + 1000 / 1.1 * (starts + lengths / 2 - tmin)) ** -0.1)
    pairs = weights[:, None] * weights[..., None] * (places[:, None] - places[..., None]).abs()
    return (
        ((light * lengths * mean)[..., None] * (sigmas @ colors)).sum(1),
        weights.sum(-1),
        (weights * places).sum(-1),
        pairs.sum((1, 2)) + (0 if ever else (light**2 * lengths * within).sum(-1)),
    )
