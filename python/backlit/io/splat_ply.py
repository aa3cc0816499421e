"""The PLY layout of 3D Gaussian splatting. The files of ellipsoids use its fields too."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from backlit.io.errors import check_version
from backlit.io.origin import Origin
from backlit.io.ply import Ply, encode_ply, origin_comments, stacked
from backlit.io.splats import by_channel, by_coefficient, logarithms, logits, stored_gaussians
from backlit.scene import Gaussians

_VERSION = 1
_REST_COUNTS = (0, 9, 24, 45, 72)

# The layout does not say how to draw it. Brush began the first comment, and Postshot the second.
_ANTIALIASED = ("SplatRenderMode: mip", "antialiased 1")


class SplatFields(NamedTuple):
    """A file's numbers as they are stored, each with a row for every primitive."""

    means: NDArray[Any]
    #: `f_dc` [P, 3], and `f_rest` [P, 3 (K - 1)].
    constant: Tensor
    rest: Tensor
    opacity: Tensor
    #: [P, 3], or [P, 2] for the flat splats of 2DGS.
    scale: Tensor
    rotation: Tensor

    @staticmethod
    def read(vertex: Mapping[str, NDArray[Any]]) -> "SplatFields":
        return SplatFields(
            stacked(vertex, "xyz", np.float64),
            numbered_fields(vertex, "f_dc", 3),
            numbered_fields(vertex, "f_rest", rest_count(vertex)),
            torch.from_numpy(stacked(vertex, ["opacity"])[:, 0]),
            numbered_fields(vertex, "scale", 3 if "scale_2" in vertex else 2),
            numbered_fields(vertex, "rot", 4),
        )

    @staticmethod
    def of(gaussians: Gaussians) -> "SplatFields":
        return SplatFields(
            gaussians.means.numpy(),
            gaussians.features[:, 0],
            by_channel(gaussians.features),
            logits(gaussians.opacities),
            logarithms(gaussians.scales),
            gaussians.quats,
        )

    def encode(
        self, origin: Origin, comments: Sequence[str], more: Mapping[str, NDArray[Any]] = {}
    ) -> bytes:
        """The whole file, with `more` fields after the standard ones."""
        means = self.means.astype(np.float32)
        vertex = {
            **dict(zip("xyz", means.T, strict=True)),
            **dict.fromkeys(("nx", "ny", "nz"), np.zeros(len(means), np.float32)),
            **numbered_columns("f_dc", self.constant),
            **numbered_columns("f_rest", self.rest),
            "opacity": self.opacity.float().numpy(),
            **numbered_columns("scale", self.scale),
            **numbered_columns("rot", self.rotation),
            **more,
        }
        return encode_ply({"vertex": vertex}, [*comments, *origin_comments(origin)])


def has_splat_fields(ply: Ply) -> bool:
    return {"f_dc_0", "scale_0", "rot_0"} <= ply.elements.get("vertex", {}).keys()


def is_marked_as_gaussians(ply: Ply) -> bool:
    if (version := ply.remark("backlit gaussians version")) is not None:
        check_version(version, _VERSION)
    return version is not None


def ply_gaussians(path: Path, ply: Ply) -> Gaussians:
    fields = SplatFields.read(ply.elements["vertex"])
    return stored_gaussians(
        path,
        fields.means,
        pad(fields.scale.exp(), (0, 3 - fields.scale.shape[1])),
        fields.rotation,
        fields.opacity.sigmoid(),
        torch.cat([fields.constant[:, None], by_coefficient(fields.rest)], 1),
        antialiased=is_antialiased(ply),
        origin=ply.origin,
    )


def encode_splat_ply(gaussians: Gaussians) -> bytes:
    gaussians = gaussians.detach().to("cpu")
    return SplatFields.of(gaussians).encode(gaussians.origin, gaussian_comments(gaussians))


def gaussian_comments(gaussians: Gaussians) -> list[str]:
    return [f"backlit gaussians version {_VERSION}", *_ANTIALIASED[: gaussians.antialiased]]


def is_antialiased(ply: Ply) -> bool:
    return bool({each.lower() for each in ply.comments} & {each.lower() for each in _ANTIALIASED})


def rest_count(columns: Mapping[str, NDArray[Any]]) -> int:
    if (count := sum(name.startswith("f_rest_") for name in columns)) not in _REST_COUNTS:
        raise ValueError(f"has {count} `f_rest` fields, not one of {_REST_COUNTS}")
    return count


def numbered_fields(columns: Mapping[str, NDArray[Any]], prefix: str, count: int) -> Tensor:
    """[P, count], from the fields `prefix_0`, `prefix_1` and so on."""
    return torch.from_numpy(stacked(columns, [f"{prefix}_{i}" for i in range(count)]))


def numbered_columns(prefix: str, values: Tensor) -> dict[str, NDArray[Any]]:
    return {f"{prefix}_{i}": column for i, column in enumerate(values.float().numpy().T)}
