"""STL, as text or binary. trimesh's reader takes a truncated file for an empty one."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from backlit.io.arrays import centered, parse_reals
from backlit.io.errors import blaming
from backlit.io.files import read_bytes, read_text
from backlit.io.polygons import finite_only
from backlit.scene import Mesh

_HEADER_BYTES = 84
BINARY_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
_TEXT_FACET = re.compile(3 * r"vertex\s+(\S+)\s+(\S+)\s+(\S+)\s+" + "endloop")
_SOLID = re.compile(r"^[ \t]*(end|)solid\b.*", re.MULTILINE)


def read_stl(path: Path) -> Mesh:
    data = read_bytes(path)
    # A binary header may begin with `solid` too, so only the size tells the two apart.
    count = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    with blaming(path):
        if len(data) == _HEADER_BYTES + count * BINARY_FACET.itemsize:
            corners = np.frombuffer(data, BINARY_FACET, count, _HEADER_BYTES)["corners"]
        else:
            corners = _text_corners(read_text(path).lower())
        vertices, origin = centered(corners.reshape(-1, 3))
        triangles = torch.arange(len(vertices), dtype=torch.int32).view(-1, 3)
        return finite_only(path, Mesh(vertices, triangles, origin=origin))


def _text_corners(text: str) -> NDArray[Any]:
    if _SOLID.findall(text.rstrip().rpartition("\n")[2]) != ["end"]:
        raise ValueError(
            "is truncated or not STL: it neither ends in `endsolid` nor has the size that "
            "a binary header declares"
        )
    text = _SOLID.sub("", text)  # The name of a solid may hold any keyword.
    facets = _TEXT_FACET.findall(text)
    if (text.count("vertex"), text.count("endfacet")) != (3 * len(facets), len(facets)):
        raise ValueError("has a facet that is not three vertices of three numbers")
    return parse_reals(" ".join(map(" ".join, facets)).upper().encode(errors="replace"))
