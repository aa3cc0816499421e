"""From a file's numbers to tensors. What would be unsafe to pass on is refused here."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from trimesh.transformations import quaternion_matrix


def parse_reals(words: Sequence[Any]) -> NDArray[np.float64]:
    try:
        return np.array(words, np.float64)
    except ValueError as error:
        word = str(error).partition(": ")[2].removeprefix("b")
        raise ValueError(f"has the word {word} in place of a number") from error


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


def rigid_matrix(quaternion: Sequence[float], translation: Sequence[float]) -> NDArray[np.float64]:
    """[4, 4], from a quaternion as w, x, y, z of any length but zero."""
    if not 0 < (length := math.hypot(*quaternion)) < math.inf:
        raise ValueError("has a rotation that is zero or not finite")
    matrix = np.array(quaternion_matrix([each / length for each in quaternion]))
    matrix[:3, 3] = translation
    return matrix


def unit_colors(channels: Sequence[NDArray[Any]]) -> Tensor:
    """Colours [N, C] from C columns. Integers, and reals that plainly count to 255, are scaled."""
    reals_count_to_255 = any((each > 2).any() for each in channels if each.dtype.kind == "f")

    def full(channel: NDArray[Any]) -> int:
        if channel.dtype.kind == "f":
            return 255 if reals_count_to_255 else 1
        most = 65535 if channel.dtype == np.uint16 else 255
        if ((channel < 0) | (channel > most)).any():
            raise ValueError(f"has a colour that is not from 0 to {most}")
        return most

    return torch.stack([real_tensor(each, "colour") / full(each) for each in channels], -1)


def vertex_positions(columns: Mapping[str, NDArray[Any]]) -> Tensor:
    return torch.stack([real_tensor(columns[axis], "vertex") for axis in "xyz"], -1)


def vertex_colors(columns: Mapping[str, NDArray[Any]]) -> Tensor | None:
    for names in ("red green blue alpha", "r g b a", "diffuse_red diffuse_green diffuse_blue"):
        *color, alpha = [*names.split(), ""][:4]
        if set(color) <= columns.keys():
            has_alpha = alpha in columns and (columns[alpha] != 0).any()  # Some leave it unset.
            return unit_colors([columns[name] for name in color + [alpha] * bool(has_alpha)])
    return None
