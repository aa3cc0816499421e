"""glTF's materials, reduced to their base colour and opacity."""

import math
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backlit.io.arrays import real_tensor
from backlit.io.fields import Fields
from backlit.io.gltf_document import Document, decode_data_uri
from backlit.io.images import Textures
from backlit.scene import Material, linear_to_srgb

CLAMP_TO_EDGE, _MIRRORED_REPEAT, REPEAT = 33071, 33648, 10497
_NEAREST, LINEAR = 9728, 9729


class Surface(NamedTuple):
    material: Material
    #: OPAQUE, MASK or BLEND.
    alpha_mode: str
    #: The attribute that holds the texture's coordinates, and the affine map [2, 3] that they take.
    uv_name: str
    uv_map: NDArray[np.float64]


class Surfaces:
    """A document's materials, each read when it is first asked for."""

    def __init__(self, document: Document, textures: Textures) -> None:
        self._document, self._textures = document, textures
        self.get = cache(self._read)
        # Many materials may share one large picture.
        self._texels, self._cut_out = cache(self._read_texels), cache(_cut_out)

    def _read(self, index: int | None) -> Surface:
        document = self._document
        entry = Fields({}) if index is None else document.item("materials", index)
        extensions, glossy = entry.object("extensions"), "KHR_materials_pbrSpecularGlossiness"
        if glossy in extensions:
            shading, base = extensions.object(glossy), "diffuse"
        else:
            shading, base = entry.object("pbrMetallicRoughness"), "baseColor"
        slot = shading.object(f"{base}Texture")
        texture = self._linked(slot, "index", "textures")
        sampler = self._linked(texture, "sampler", "samplers")

        modes = (REPEAT, CLAMP_TO_EDGE, _MIRRORED_REPEAT)
        wraps = [sampler.choice(axis, modes, REPEAT) for axis in ("wrapS", "wrapT")]
        mirrored = tuple(wrap == _MIRRORED_REPEAT for wrap in wraps)
        if wraps.count(CLAMP_TO_EDGE) == 1:
            document.notices.add("repeating a texture that is clamped on one axis")
        if sampler.integer("magFilter", LINEAR) == _NEAREST:
            document.notices.add("filtering a texture that asks for its nearest texel")

        color = displayed(shading.array(f"{base}Factor", (4,), default=np.ones(4)))
        alpha_mode = entry.choice("alphaMode", ("OPAQUE", "MASK", "BLEND"), "OPAQUE")
        source = self._source(texture) if f"{base}Texture" in shading else None
        texels = None if source is None else self._texels(source, mirrored)
        if alpha_mode == "MASK":
            cutoff = entry.number("alphaCutoff", 0.5)
            if texels is not None and texels.shape[-1] == 4:
                texels, color[3] = self._cut_out(texels, float(color[3]), cutoff), 1
            else:
                color[3] = color[3] >= cutoff
        channels = 3 if alpha_mode == "OPAQUE" else 4
        material = Material(
            color=None if (color[:channels] > 1 - 1e-6).all() else color[:channels],
            texture=None if texels is None else texels[..., :channels],
            boundary="clamp" if wraps.count(CLAMP_TO_EDGE) == 2 else "wrap",
            mipmaps=sampler.integer("minFilter", 0) not in (_NEAREST, LINEAR),
        )
        transform = slot.object("extensions").object("KHR_texture_transform")
        uv_set = transform.integer("texCoord", slot.integer("texCoord", 0))
        uv_map = _uv_map(transform) / np.where(mirrored, 2, 1)[:, None]
        return Surface(material, alpha_mode, f"TEXCOORD_{uv_set}", uv_map)

    def _linked(self, owner: Fields, key: str, kind: str) -> Fields:
        """The object to which a key refers, or an empty one."""
        return self._document.item(kind, owner.integer(key)) if key in owner else Fields({})

    def _source(self, texture: Fields) -> int | None:
        for place in (texture, texture.object("extensions").object("EXT_texture_webp")):
            if "source" in place:
                return place.integer("source")
        self._document.notices.add("ignoring a texture that has no picture in a known format")
        return None

    def _read_texels(self, index: int, mirrored: tuple[bool, ...]) -> Tensor | None:
        """A picture beside its mirror image repeats as a mirrored one does, at twice the period."""
        image = self._document.item("images", index)
        texels: Tensor | None
        if "uri" not in image:
            data = self._document.view(image.integer("bufferView"))
            texels = self._textures.embedded(bytes(data))
        elif (uri := image.text("uri")).startswith("data:"):
            texels = self._textures.embedded(decode_data_uri(uri))
        else:
            texels = self._textures.named(unquote(uri))
        for axis, is_mirrored in zip((1, 0), mirrored, strict=True):
            if is_mirrored and texels is not None:
                texels = torch.cat([texels, texels.flip(axis)], axis)
        return texels


def displayed(linear: NDArray[Any]) -> Tensor:
    """glTF's factors and vertex colours are linear, but its textures and our colours are sRGB."""
    color = real_tensor(linear, "colour").clamp(0, 1)
    return torch.cat([linear_to_srgb(color[..., :3]), color[..., 3:]], -1)


def _cut_out(texels: Tensor, factor: float, cutoff: float) -> Tensor:
    """Opaque where the texture's alpha times the factor reaches the cutoff, and elsewhere clear."""
    return torch.cat([texels[..., :3], (factor * texels[..., 3:] >= cutoff).float()], -1)


def _uv_map(transform: Fields) -> NDArray[np.float64]:
    """Scales, turns and then shifts. The turn is anticlockwise in a picture whose v runs down."""
    angle = transform.number("rotation", 0)
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    scale = transform.array("scale", (2,), default=(1, 1))
    return np.column_stack([turn * scale, transform.array("offset", (2,), default=(0, 0))])
