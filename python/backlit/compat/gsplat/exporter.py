"""A fit's parameters as the bytes of a file that viewers open."""

import warnings
from pathlib import Path
from typing import Literal, get_args

import torch
from torch import Tensor

from backlit._operators import choice
from backlit.io.compressed_ply import encode_compressed_ply
from backlit.io.files import replacing
from backlit.io.origin import ZERO
from backlit.io.splat import encode_splat
from backlit.io.splat_ply import SplatFields, gaussian_comments
from backlit.io.splats import are_finite
from backlit.scene import Gaussians

Format = Literal["ply", "splat", "ply_compressed"]


def export_splats(
    means: Tensor,
    scales: Tensor,
    quats: Tensor,
    opacities: Tensor,
    sh0: Tensor,
    shN: Tensor,
    format: Format = "ply",
    save_to: str | None = None,
) -> bytes:
    """The file's bytes, which are also written to `save_to` if that is given.

    `scales` are logarithms and `opacities` [N] logits. The harmonics are `sh0` [N, 1, 3] and `shN`
    [N, K - 1, 3]. Gaussians that are not finite once activated are left out, with a warning.
    """
    choice("export_splats", "format", format, get_args(Format))
    features = torch.cat([sh0, shN], 1)
    stored = [each.detach().cpu().float() for each in (means, scales, quats, opacities, features)]
    scene = _activated(*stored)
    finite = are_finite([scene.means, scene.scales, scene.quats, scene.opacities, scene.features])
    if not finite.all():
        lost = int((~finite).sum())
        warnings.warn(
            f"export_splats: leaving out {lost} Gaussians that are not finite", stacklevel=2
        )
        stored = [each[finite] for each in stored]
        scene = _activated(*stored)

    if format == "ply":
        # It holds the parameters themselves, which would not survive activation to the last bit.
        fields = SplatFields.of(scene)._replace(scale=stored[1], opacity=stored[3])
        data = fields.encode(ZERO, gaussian_comments(scene))
    else:
        data = encode_splat(scene) if format == "splat" else encode_compressed_ply(scene)
    if save_to is not None:
        with replacing(Path(save_to)) as partial:
            partial.write_bytes(data)
    return data


def _activated(
    means: Tensor, scales: Tensor, quats: Tensor, opacities: Tensor, features: Tensor
) -> Gaussians:
    return Gaussians(means, scales.exp(), quats, opacities.sigmoid(), features)
