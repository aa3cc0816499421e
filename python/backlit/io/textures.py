"""The pictures and other files that a model names, wherever they have moved with it."""

from functools import cache
from io import BytesIO
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from torch import Tensor

from backlit.io.errors import warn
from backlit.io.files import find
from backlit.io.images import QUICK_PNG, decode_image, encode, read_image


def find_moved(folder: Path, name: str) -> Path | None:
    """A file that a model in `folder` names, maybe by its path on the machine that wrote it.

    Ever shorter ends of that path are tried, and then the folder in which textures are often sent.
    """
    for spelling in dict.fromkeys([name, unquote(name)]):
        # Blender begins with `//` what lies beside the file; to Windows that is a network share.
        parts = PureWindowsPath(spelling.lstrip("/\\")).parts
        ends = ["/".join(parts[-count:]) for count in range(min(len(parts), 4), 0, -1)]
        for place in [spelling, *ends, *(f"textures/{end}" for end in ends[-1:])]:
            if path := find(folder, place):
                return path
    return None


class Textures:
    """The pictures of a model file, each decoded once however many materials use it."""

    def __init__(self, owner: Path) -> None:
        self._owner = owner
        self._read, self._decode = cache(read_image), cache(decode_image)

    def named(self, *spellings: str) -> Tensor | None:
        """The picture in the first of these files that there is; or a warning."""
        for name in spellings:
            if path := find_moved(self._owner.parent, name):
                return self._read(path.parent.resolve() / path.name)
        warn(self._owner, f"its texture {spellings[0]} is missing")
        return None

    def embedded(self, data: bytes) -> Tensor:
        return self._decode(self._owner, data, "has a texture that ")


def encode_png(texels: Tensor) -> bytes:
    encode(texels.float()).save(file := BytesIO(), "PNG", **QUICK_PNG)
    return file.getvalue()
