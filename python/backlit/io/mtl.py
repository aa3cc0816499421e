"""Wavefront MTL: the diffuse colour, map and opacity of the materials that an OBJ file uses."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from backlit.io.arrays import real_tensor
from backlit.io.errors import blaming, warn
from backlit.io.files import find, read_text
from backlit.io.images import Textures
from backlit.scene import Material

_MAP_OPTION = re.compile(r"-(?:imfchan\s+\w|type\s+\w+|\w+(?:\s+(?:on|off|[-+.\d]+)(?=\s))+)\s+")


def statements(path: Path) -> Iterator[tuple[int, str, str]]:
    """The syntax that OBJ and MTL share: each statement's line number, keyword and the rest."""
    pieces = []
    for number, line in enumerate([*read_text(path).split("\n"), ""], 1):
        line = (re.sub(r"(^|\s)#.*", "", line) if "#" in line else line).strip()
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if words := " ".join(pieces).split(maxsplit=1):
                yield number, words[0], "".join(words[1:]).strip()
            pieces = []


def read_materials(
    owner: Path, libraries: Iterable[str], names: Collection[str], textured: bool
) -> tuple[Material, ...]:
    """One material for each name, white if it is missing. `libraries` are the `mtllib` lines."""
    paths, missing = {}, []
    for line in libraries:
        # One name with spaces in it, or else several names.
        for name in [line] if find(owner.parent, line.strip('"')) else line.split():
            if path := find(owner.parent, name.strip('"')):
                paths[path.resolve()] = path
            else:
                missing.append(line)
    known: dict[str, Material] = {}
    for path in paths.values():
        known |= _read_library(path, names, textured)
    missing += [f"material {name}" for name in names if name and name not in known]
    if missing:
        warn(owner, f"{missing[0]} is missing; using white")
    return tuple(known.get(name, Material()) for name in names)


def _read_library(path: Path, used: Collection[str], textured: bool) -> dict[str, Material]:
    entries: dict[str, dict[str, str]] = {}
    entry: dict[str, str] = {}
    for _, keyword, rest in statements(path):
        if keyword.lower() == "newmtl":
            entry = entries[rest] = {}
        entry[keyword.lower()] = rest
    textures = Textures(path) if textured else None
    with blaming(path):
        return {name: _material(path, entries[name], textures) for name in entries if name in used}


def _material(path: Path, entry: dict[str, str], textures: Textures | None) -> Material:
    def numbers(keyword: str, default: str, *counts: int) -> list[float]:
        words = entry.get(keyword.lower(), default).removeprefix("-halo").split()
        try:
            if len(words) in counts:
                return [float(word) for word in words]
        except ValueError:
            pass
        amount = " or ".join(map(str, counts))
        raise ValueError(f"`{keyword}` of {entry['newmtl']} must be {amount} numbers, not {words}")

    texture, options = None, ""
    if textures and (line := entry.get("map_kd")):
        while option := _MAP_OPTION.match(line, len(options)):
            options += option[0]
        name = line.removeprefix(options).strip('"')
        if re.search(r"-[so]\s", options):
            warn(path, f"ignoring the scale or offset of {name}")
        texture = textures.named(name)

    # Exporters leave any `Kd` beside a map, black included, and mean the map alone.
    color = [1.0] if texture is not None else numbers("Kd", "1", 1, 3)
    # `Tr` is 1 - `d`, except that some exporters write 1 for opaque.
    opacity = numbers("d", "", 1)[0] if "d" in entry else 1 - numbers("Tr", "0", 1)[0] % 1
    rgba = real_tensor([*color * (3 // len(color)), opacity], "colour")
    rgba[3].clamp_(0, 1)
    boundary = re.search(r"-clamp\s+on", options)
    return Material(color=rgba, texture=texture, boundary="clamp" if boundary else "wrap")
