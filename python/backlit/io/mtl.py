"""Wavefront MTL: the colour, opacity and emission of the materials that an OBJ file uses."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from backlit.io.arrays import parse_reals
from backlit.io.errors import blaming, warn
from backlit.io.files import find, read_text
from backlit.io.textures import Textures, find_moved
from backlit.scene import Material

#: The statements of a material, by their keywords in lower case.
Entry = dict[str, str]
#: The scale and the offset of texture coordinates.
UvMap = tuple[tuple[float, ...], tuple[float, ...]]

_UNMAPPED: UvMap = ((1.0, 1.0), (0.0, 0.0))
_READ_MAPS = ("map_kd", "map_d", "map_ke")
_MAP = re.compile(r"map_\w+|bump|disp|decal|refl|norm")
_KNOWN = re.compile(
    rf"newmtl|k[adest]|d|t[rf]|n[is]|illum|sharpness|p[rmsc]|pcr|anisor?|{_MAP.pattern}"
)
_OPTION = re.compile(
    r"-(imfchan|type|colorspace)\s+(\w+)(?:\s+|$)|-(\w+)((?:\s+(?:on|off|[-+.\d][-+.,\de]*)(?!\S))+)\s*"
)
# 3ds Max names its materials `Material #1`, and Microsoft's NaN is `1.#IND`.
_COMMENT = re.compile(r"(^|\s)#(?!\d).*")
_NO_MATERIAL = ("", "(null)")


class Surface(NamedTuple):
    material: Material
    uv_map: UvMap = _UNMAPPED


class _Map(NamedTuple):
    #: The names that the statement could be giving, the likeliest first.
    spellings: list[str]
    options: dict[str, str]


def read_materials(
    owner: Path, libraries: Sequence[str], names: Sequence[str], textured: bool
) -> list[Surface]:
    """One surface for each name, white if it is missing. `libraries` are the `mtllib` lines."""
    paths, missing = _find_libraries(owner, libraries, names)
    entries = {
        name: (library, entry)
        for library in (_Library(path, textured) for path in paths)
        for name, entry in library.entries.items()
    }
    by_key = {_key(name): name for name in reversed(entries)}
    white = Surface(Material())

    @cache
    def read(name: str) -> Surface:
        library, entry = entries[name]
        return library.surface(entry)

    def find_surface(name: str) -> Surface:
        for found in (name, by_key.get(_key(name)), name.partition(" #")[0]):
            if found in entries:
                return read(found)
        if _key(name) not in _NO_MATERIAL:
            missing.append(f"material {name}")
        elif len(names) == 1 and len(entries) == 1:  # With one material, many leave out `usemtl`.
            return read(*entries)
        elif len(names) == 1 and entries:
            missing.append(f"a `usemtl` to choose among its {len(entries)} materials")
        return white

    surfaces = [*map(find_surface, names)]
    if missing:
        warn(owner, f"{missing[0]} is missing; using white")
    return surfaces


def _find_libraries(
    owner: Path, lines: Sequence[str], names: Sequence[str]
) -> tuple[list[Path], list[str]]:
    """The files, and the lines whose files are missing."""
    paths: dict[Path, Path] = {}
    missing = []
    for line in filter(_uncommented, lines):
        # One name with spaces in it, or else several names.
        whole = (find_moved(owner.parent, each.strip('"')) for each in (line, _uncommented(line)))
        found = [next(filter(None, whole), None)]
        if not all(found):
            several = re.findall(r'"([^"]+)"|(\S+)', line.partition(" #")[0])
            found = [find_moved(owner.parent, quoted or bare) for quoted, bare in several]
        paths |= {path.resolve(): path for path in found if path}
        missing += [] if all(found) else [line]
    # Both files were renamed, or the `mtllib` was left out.
    if not paths and (missing or any(names)) and (path := find(owner.parent, f"{owner.stem}.mtl")):
        return [path], []
    return list(paths.values()), missing


def _uncommented(text: str) -> str:
    return _COMMENT.sub("", text).strip()


def _key(name: str) -> str:
    """What is the same in all spellings of a material's name."""
    return unicodedata.normalize("NFC", " ".join(_uncommented(name).strip('"').split())).lower()


def _statements(path: Path) -> Iterator[tuple[str, str]]:
    """Each keyword, and the rest of its statement with any comment."""
    pieces = []
    for line in [*read_text(path).split("\n"), ""]:
        line = line.strip(" \t\0\x1a")
        pieces.append("" if line.startswith("#") else line.removesuffix("\\"))
        if not _uncommented(line).endswith("\\"):
            if words := " ".join(pieces).split(maxsplit=1):
                yield words[0].lower(), "".join(words[1:]).strip()
            pieces = []


def _parse_map(line: str) -> _Map:
    """Options belong before the name, but some exporters put them after it."""
    start = 0
    while option := _OPTION.match(line, start):
        start = option.end()
    name = line[start:]
    trailing = re.search(rf"\s(?:{_OPTION.pattern})", name)
    bare = name[: trailing.start()] if trailing else name
    spellings = [name, _uncommented(name), _uncommented(bare), name.partition(" #")[0]]
    found = _OPTION.findall(f"{line[:start]} {_uncommented(name.removeprefix(bare))}")
    options = {key or other: (value or values).strip() for key, value, other, values in found}
    return _Map([*dict.fromkeys(each.strip().strip('"') for each in spellings)], options)


class _Library:
    def __init__(self, path: Path, textured: bool) -> None:
        self._path, self._textured = path, textured
        self._textures, self._with_opacity = Textures(path), cache(_with_opacity)
        self.entries: dict[str, Entry] = {}
        entry: Entry = {}
        unknown: dict[str, None] = {}
        for keyword, rest in _statements(path):
            if keyword == "newmtl":
                entry = self.entries[rest] = {keyword: rest}
            elif not _KNOWN.fullmatch(keyword):
                unknown[repr(keyword[:20])] = None
            elif _uncommented(rest):
                entry[keyword] = rest
                if _MAP.fullmatch(keyword):  # Whether read or not, it is the user's to keep.
                    any(find_moved(path.parent, name) for name in _parse_map(rest).spellings)
        if unknown:
            warn(path, f"skipping its unknown statements {', '.join(unknown)}")

    def surface(self, entry: Entry) -> Surface:
        with blaming(self._path):
            keywords = [key for key in _READ_MAPS if key in entry]
            maps = {key: _parse_map(entry[key]) for key in keywords if self._textured}
            pictures = {key: self._textures.named(*each.spellings) for key, each in maps.items()}
            diffuse, cutout, glow = (pictures.get(key) for key in _READ_MAPS)

            # Exporters leave any factor beside a map, zero included, and mean the map alone.
            color = self._color(entry, "Kd", 1) if diffuse is None else [1.0] * 3
            emission = self._color(entry, "Ke", 0) if glow is None else [0.0] * 3
            opacity = self._opacity(entry)
            if cutout is not None:
                channel = maps["map_d"].options.get("imfchan", "")
                diffuse, opacity = self._with_opacity(diffuse, cutout, channel), opacity or 1

            uv_maps = [_uv_map(each.options) for each in maps.values()] or [_UNMAPPED]
            if len({*uv_maps}) > 1:
                warn(self._path, f"placing all the maps of {entry['newmtl']} as its first")
        clamps = any(each.options.get("clamp") == "on" for each in maps.values())
        material = Material(
            color=torch.tensor([*color, opacity], dtype=torch.float32),
            texture=diffuse,
            boundary="clamp" if clamps else "wrap",
            emission=torch.tensor(emission, dtype=torch.float32) if any(emission) else None,
            emission_texture=None if glow is None else glow[..., :3],
        )
        return Surface(material, uv_maps[0])

    def _color(self, entry: Entry, keyword: str, default: float) -> list[float]:
        numbers = self._numbers(entry, keyword, 1, 3, 4) or [default]
        return numbers[:3] * (3 // len(numbers[:3]))

    def _opacity(self, entry: Entry) -> float:
        """`Tr` is 1 - `d`, except that some exporters write 1 for opaque."""
        if dissolve := self._numbers(entry, "d", 1):
            return min(max(dissolve[0], 0), 1)
        return 1 - sum(self._numbers(entry, "Tr", 1, 3)[:1]) % 1

    def _numbers(self, entry: Entry, keyword: str, *counts: int) -> list[float]:
        """No numbers, if the statement is absent or gives none that can be used."""
        text = entry.get(keyword.lower(), "").partition(" #")[0].removeprefix("-halo")
        if not (text := _uncommented(text)):
            return []
        place = f"`{keyword}` of {entry['newmtl']}"
        if not text.startswith(("spectral", "xyz")):
            try:
                numbers = _reals(text)
            except ValueError as error:
                raise ValueError(f"{place} {error}") from error
            if len(numbers) not in counts:
                amount = " or ".join(map(str, counts))
                raise ValueError(f"{place} must be {amount} numbers, but is {text!r}")
            if (np.abs(numbers) <= np.finfo(np.float32).max).all():
                return numbers
        warn(self._path, f"ignoring {place}, which is {text!r}")
        return []


def _reals(text: str) -> list[float]:
    return [*map(float, parse_reals(text.encode(errors="replace")))]


def _uv_map(options: dict[str, str]) -> UvMap:
    scale, offset = _reals(options.get("s", "")), _reals(options.get("o", ""))
    return (*scale, 1.0, 1.0)[:2], (*offset, 0.0, 0.0)[:2]


def _with_opacity(diffuse: Tensor | None, cutout: Tensor, channel: str) -> Tensor:
    """A colour map with the opacity of a `map_d`: its alpha if it has one, or else its grey."""
    if channel in ("r", "g", "b"):
        opacity = cutout[..., "rgb".index(channel), None]
    elif channel != "l" and (cutout[..., 3:] < 1).any():
        opacity = cutout[..., 3:]
    elif cutout is diffuse and channel != "l":  # Blender names it for an alpha that it may lack.
        return cutout
    else:
        opacity = cutout[..., :3].mean(-1, keepdim=True)
    color = torch.ones(1, 1, 3) if diffuse is None else diffuse[..., :3]
    size = max(color.shape[:2], opacity.shape[:2], key=torch.Size.numel)
    planes = [each.movedim(-1, 0)[None] for each in (color, opacity)]
    resized = [interpolate(each, size, mode="bilinear")[0].movedim(0, -1) for each in planes]
    return torch.cat(resized, -1)
