"""The `.splat` files of antimatter15's viewer: 32 bytes for each splat, with no header."""

from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

from backlit.io.errors import blaming
from backlit.io.files import read_bytes
from backlit.io.splats import (
    base_colors,
    constant_features,
    importance,
    reordered,
    rounded,
    stored_gaussians,
)
from backlit.scene import Gaussians

_RECORD = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("quat", "u1", 4)])


def read_splat(path: Path) -> Gaussians:
    data = read_bytes(path)
    with blaming(path):
        if not data or len(data) % _RECORD.itemsize:
            raise ValueError(
                f"is truncated or no .splat file: {len(data)} bytes are not 32 a splat"
            )
        records = np.frombuffer(data, _RECORD)
        scales, rgba, quats = (torch.tensor(records[name]) for name in ("scale", "rgba", "quat"))
        quats, rgba = quats / 128 - 1, rgba / 255
        # With no header, only its quaternions tell a file of this format from any other.
        if (quats.norm(dim=-1) - 1).abs().median() > 0.05:
            raise ValueError("is no .splat file: its rotations are not of unit length")
        features = constant_features(rgba[:, :3])
        return stored_gaussians(path, records["mean"], scales, quats, rgba[:, 3], features)


def encode_splat(gaussians: Gaussians) -> bytes:
    """Viewers draw these files while they load, so the splats that matter most come first."""
    scene = gaussians.detach().to("cpu")
    scene = reordered(scene, importance(scene).argsort(descending=True, stable=True))
    records = np.empty(len(scene), _RECORD)
    records["mean"], records["scale"] = scene.means.numpy(), scene.scales.abs().numpy()
    rgba = torch.cat([base_colors(scene), scene.opacities[:, None]], 1)
    records["rgba"] = rounded(255 * rgba).numpy()
    records["quat"] = rounded(128 * normalize(scene.quats, eps=0) + 128).numpy()
    return records.tobytes()
