"""STL, as text or binary, through trimesh; which would take a truncated file for an empty one."""

import re
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from trimesh.exchange.stl import HeaderError, load_stl_ascii, load_stl_binary

from backlit.io.errors import blaming
from backlit.io.files import read_text
from backlit.io.polygons import real_tensor
from backlit.scene import Mesh


def read_stl(path: Path) -> Mesh:
    with blaming(path), path.open("rb") as file:
        try:
            loaded, facets = load_stl_binary(file), None
        except HeaderError:
            text = read_text(path).lower()
            if not re.search(r"^\s*endsolid.*\s*\Z", text[-4096:], re.MULTILINE):
                raise ValueError(
                    "is truncated or not STL: it neither ends in `endsolid` nor has the size that "
                    "a binary header declares"
                ) from None
            # trimesh looks for its keywords in the names of solids too.
            text = re.sub(r"^(\s*(?:end)?solid)\b.*", r"\1", text, flags=re.MULTILINE)
            loaded, facets = load_stl_ascii(BytesIO(text.encode())), text.count("endfacet")
        solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
        corners = np.concatenate([np.empty((0, 3)), *(solid["vertices"] for solid in solids)])
        if facets is not None and len(corners) != 3 * facets:
            raise ValueError(f"has {len(corners)} vertices for its {facets} facets")
        vertices = real_tensor(corners, "vertex")
    return Mesh(vertices, torch.arange(len(vertices), dtype=torch.int32).view(-1, 3))
