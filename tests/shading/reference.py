"""glTF's BRDF written out from its specification, and integrated over a sky by brute force."""

import torch
from torch.nn.functional import normalize

from backlit.scene.environment import solid_angles, texel_directions


def specular(normal, view, light, roughness, f0):
    """The microfacet term times the cosine. Directions are [..., 3]."""
    half = normalize(view + light, dim=-1)
    pairs = (normal, light), (normal, view), (normal, half), (view, half)
    nl, nv, nh, vh = ((a * b).sum(-1, keepdim=True).clamp(min=0) for a, b in pairs)
    alpha2 = roughness**4
    distribution = alpha2 / (torch.pi * (nh**2 * (alpha2 - 1) + 1) ** 2)
    masking = sum(a * (b**2 * (1 - alpha2) + alpha2).sqrt() for a, b in ((nl, nv), (nv, nl)))
    return (f0 + (1 - f0) * (1 - vh) ** 5) * distribution * 0.5 / masking * nl


def sky_directions(height):
    """Unit directions [M, 3], and their solid angles [M, 1]."""
    angles = solid_angles(height, 2 * height).repeat_interleave(2 * height)
    return texel_directions(height, 2 * height).view(-1, 3), angles[:, None]


def radiance(normals, views, base, metallic, roughness, lights, irradiances):
    """[P, 3] for points [P, 3] under distant lights [M, 3]."""
    normals, views = normals[:, None], views[:, None]
    everywhere, angles = sky_directions(128)
    reflected = (specular(normals, views, everywhere, roughness, 0.04) * angles).sum(1)
    f0 = 0.04 * (1 - metallic) + metallic * base
    diffuse = (normals[:, 0] @ lights.T).clamp(min=0) @ irradiances / torch.pi
    gloss = (specular(normals, views, lights, roughness, f0) * irradiances).sum(1)
    return gloss + (1 - metallic) * (1 - reflected) * base * diffuse
