"""From a file's numbers to tensors. What would be unsafe to pass on is refused here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backlit import _core
from backlit.io.origin import ZERO, Origin, choose_origin


@contextmanager
def on_the_host() -> Iterator[None]:
    """Files are coded on the CPU in full precision, whatever PyTorch's defaults are."""
    with torch.device("cpu"), torch.autocast("cpu", enabled=False):
        yield


def parse_reals(text: bytes | memoryview) -> NDArray[np.float64]:
    """The words of a text, each of which must be a number in some platform's spelling."""
    return _core.parse_numbers(np.frombuffer(text, np.uint8))


def centered(points: NDArray[Any], origin: Origin = ZERO) -> tuple[Tensor, Origin]:
    """Points [P, 3] about `origin` as float32, about another origin if they are far from that."""
    with np.errstate(all="ignore"):
        shift = choose_origin(points)
        local = np.array(points - shift if any(shift) else points, np.float32)
    x, y, z = np.add(origin, shift).tolist()
    return torch.from_numpy(local), (x, y, z)


def real_tensor(values: Any, what: str) -> Tensor:
    with np.errstate(all="ignore"):
        array = np.array(values, np.float32)
    if not np.isfinite(array).all():
        raise ValueError(f"has a {what} that is not finite")
    return torch.from_numpy(array)


def index_tensor(indices: NDArray[Any], count: int, what: str) -> Tensor:
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        raise ValueError(f"has a face that names a {what} beyond the {count} that it holds")
    whole = indices.astype(np.int32)
    if not np.array_equal(whole, indices):
        raise ValueError(f"has a face that names a {what} by a number that is not whole")
    return torch.from_numpy(whole)


def rotation_matrices(quaternions: NDArray[Any]) -> NDArray[np.float64]:
    """[..., 3, 3], from quaternions [..., 4] as w, x, y, z of any length but zero."""
    with np.errstate(all="ignore"):
        lengths = np.hypot.reduce(quaternions, -1, keepdims=True)
    if not ((lengths > 0) & (lengths < np.inf)).all():
        raise ValueError("has a rotation that is zero or not finite")
    w, x, y, z = np.moveaxis(quaternions / lengths, -1, 0)
    halves = [
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
    ]
    return np.moveaxis(np.multiply(halves, 2, dtype=np.float64), (0, 1), (-2, -1))


def rigid_matrix(quaternion: Sequence[float], translation: Sequence[float]) -> NDArray[np.float64]:
    """[4, 4]."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation_matrices(np.array(quaternion, float)), translation
    return matrix


def unit_colors(channels: Sequence[NDArray[Any]]) -> Tensor:
    """Colours [N, C] from C columns. Integers, and reals that plainly count to 255, are scaled.

    A value that is not finite counts as absent, which is white.
    """
    with np.errstate(all="ignore"):
        values = np.stack(channels, -1).astype(np.float32)
    known = np.isfinite(values)
    is_real = [each.dtype.kind == "f" for each in channels]
    reals_count_to_255 = (known & (values > 2))[:, is_real].any()

    def full(channel: NDArray[Any]) -> int:
        if channel.dtype.kind == "f":
            return 255 if reals_count_to_255 else 1
        most = 65535 if channel.dtype == np.uint16 else 255
        if ((channel < 0) | (channel > most)).any():
            raise ValueError(f"has a colour that is not from 0 to {most}")
        return most

    fulls = np.array([*map(full, channels)], np.float32)
    return torch.from_numpy(np.where(known, values, fulls) / fulls)


def vertex_colors(columns: Mapping[str, NDArray[Any]]) -> Tensor | None:
    for names in ("red green blue alpha", "r g b a", "diffuse_red diffuse_green diffuse_blue"):
        *color, alpha = [*names.split(), ""][:4]
        if set(color) <= columns.keys():
            has_alpha = alpha in columns and (columns[alpha] != 0).any()  # Some leave it unset.
            return unit_colors([columns[name] for name in color + [alpha] * bool(has_alpha)])
    return None
