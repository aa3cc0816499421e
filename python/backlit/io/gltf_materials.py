"""glTF's materials: base colour, opacity, emission and the physical terms, with their textures."""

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
from backlit.io.textures import Textures
from backlit.scene import Material, linear_to_srgb
from backlit.scene.material import AlphaMode

CLAMP_TO_EDGE, _MIRRORED_REPEAT, REPEAT = 33071, 33648, 10497
_NEAREST, LINEAR = 9728, 9729

UNLIT, EMISSIVE_STRENGTH = "KHR_materials_unlit", "KHR_materials_emissive_strength"
_GLOSSY = "KHR_materials_pbrSpecularGlossiness"
_ALPHA_MODES: dict[str, AlphaMode] = {"OPAQUE": "opaque", "MASK": "mask", "BLEND": "blend"}


class Surface(NamedTuple):
    material: Material
    #: The attribute that holds the textures' coordinates, and the affine map [2, 3] that they take.
    uv_name: str
    uv_map: NDArray[np.float64]


class _Lookup(NamedTuple):
    """How a texture is laid on a surface. All those of a `Material` share this."""

    uv_set: int
    offset: tuple[float, ...]
    rotation: float
    scale: tuple[float, ...]
    wraps: tuple[int, ...]

    @property
    def mirrored(self) -> tuple[bool, ...]:
        return tuple(wrap == _MIRRORED_REPEAT for wrap in self.wraps)

    def uv_map(self) -> NDArray[np.float64]:
        """Scales, turns and shifts. The turn is anticlockwise in a picture whose v runs down."""
        cos, sin = math.cos(self.rotation), math.sin(self.rotation)
        affine = np.column_stack([np.array([[cos, sin], [-sin, cos]]) * self.scale, self.offset])
        return np.asarray(affine / np.where(self.mirrored, 2, 1)[:, None])


class Surfaces:
    """A document's materials, each read when it is first asked for."""

    def __init__(self, document: Document, textures: Textures) -> None:
        self._document, self._textures = document, textures
        self.get = cache(self._read)
        self._texels = cache(self._read_texels)  # Many materials may share one large picture.

    def _read(self, index: int | None) -> Surface:
        entry = Fields({}) if index is None else self._document.item("materials", index)
        extensions = entry.object("extensions")
        if _GLOSSY in extensions:
            shading, base = extensions.object(_GLOSSY), "diffuse"
        else:
            shading, base = entry.object("pbrMetallicRoughness"), "baseColor"
        color = displayed(shading.array(f"{base}Factor", (4,), default=np.ones(4)))
        emission = None if UNLIT in extensions else _emission(entry)

        base_slot = shading.object(f"{base}Texture")
        emission_slot = Fields({}) if emission is None else entry.object("emissiveTexture")
        lit = Fields({}) if UNLIT in extensions else entry
        metal = Fields({}) if _GLOSSY in extensions else lit.object("pbrMetallicRoughness")
        slots = {
            "a base colour": base_slot,
            "an emissive": emission_slot,
            "a metallic": metal.object("metallicRoughnessTexture"),
            "a normal": lit.object("normalTexture"),
            "an occlusion": lit.object("occlusionTexture"),
        }
        _, _, metal_slot, normal_slot, occlusion_slot = slots.values()
        leading_slot = next((slot for slot in slots.values() if "index" in slot), base_slot)
        lookup, sampler = self._lookup(leading_slot), self._sampler(leading_slot)
        for name, slot in slots.items():
            if "index" in slot and self._lookup(slot) != lookup:
                self._document.notices.add(f"laying {name} texture as its base colour is laid")
        if lookup.wraps.count(CLAMP_TO_EDGE) == 1:
            self._document.notices.add("repeating a texture that is clamped on one axis")
        if sampler.integer("magFilter", LINEAR) == _NEAREST:
            self._document.notices.add("filtering a texture that asks for its nearest texel")

        alpha_mode = _ALPHA_MODES[entry.choice("alphaMode", _ALPHA_MODES, "OPAQUE")]
        channels = 3 if alpha_mode == "opaque" else 4
        glow = self._texture(emission_slot, lookup, 3)
        packed = self._texture(metal_slot, lookup, 3)
        metallic, roughness = (
            metal.number(f"{name}Factor", 1) for name in ("metallic", "roughness")
        )
        if _GLOSSY in extensions or UNLIT in extensions:
            metallic, roughness = (
                0,
                1 - shading.number("glossinessFactor", float(_GLOSSY in extensions)),
            )
        material = Material(
            color=None if (color[:channels] > 1 - 1e-6).all() else color[:channels],
            texture=self._texture(base_slot, lookup, channels),
            boundary="clamp" if lookup.wraps.count(CLAMP_TO_EDGE) == 2 else "wrap",
            mipmaps=sampler.integer("minFilter", 0) not in (_NEAREST, LINEAR),
            # Without its picture, the factor would light up the whole surface.
            emission=None if glow is None and "index" in emission_slot else emission,
            emission_texture=glow,
            unlit=UNLIT in extensions,
            alpha_mode=alpha_mode,
            alpha_cutoff=entry.number("alphaCutoff", 0.5),
            srgb=True,
            metallic=metallic if metallic or packed is not None else None,
            metallic_texture=None if packed is None else packed[..., 2:].contiguous(),
            roughness=None if roughness == 1 else roughness,
            roughness_texture=None if packed is None else packed[..., 1:2].contiguous(),
            normal_texture=self._texture(normal_slot, lookup, 3),
            normal_scale=normal_slot.number("scale", 1),
            occlusion_texture=self._texture(occlusion_slot, lookup, 1),
            occlusion_strength=occlusion_slot.number("strength", 1),
        )
        return Surface(material, f"TEXCOORD_{lookup.uv_set}", lookup.uv_map())

    def _linked(self, owner: Fields, key: str, kind: str) -> Fields:
        """The object to which a key refers, or an empty one."""
        return self._document.item(kind, owner.integer(key)) if key in owner else Fields({})

    def _sampler(self, slot: Fields) -> Fields:
        return self._linked(self._linked(slot, "index", "textures"), "sampler", "samplers")

    def _lookup(self, slot: Fields) -> _Lookup:
        transform = slot.object("extensions").object("KHR_texture_transform")
        sampler, modes = self._sampler(slot), (REPEAT, CLAMP_TO_EDGE, _MIRRORED_REPEAT)
        return _Lookup(
            transform.integer("texCoord", slot.integer("texCoord", 0)),
            tuple(transform.array("offset", (2,), default=(0, 0))),
            transform.number("rotation", 0),
            tuple(transform.array("scale", (2,), default=(1, 1))),
            tuple(sampler.choice(axis, modes, REPEAT) for axis in ("wrapS", "wrapT")),
        )

    def _texture(self, slot: Fields, lookup: _Lookup, channels: int) -> Tensor | None:
        if "index" not in slot:
            return None
        texture = self._linked(slot, "index", "textures")
        for place in (texture, texture.object("extensions").object("EXT_texture_webp")):
            if "source" in place:
                return self._texels(place.integer("source"), lookup.mirrored, channels)
        self._document.notices.add("ignoring a texture that has no picture in a known format")
        return None

    def _read_texels(self, index: int, mirrored: tuple[bool, ...], channels: int) -> Tensor | None:
        """A picture beside its mirror image repeats as a mirrored one does, at twice the period."""
        image = self._document.item("images", index)
        texels: Tensor | None
        if "uri" not in image:
            data = self._document.view(image.integer("bufferView"))
            texels = self._textures.embedded(bytes(data))
        elif (uri := image.text("uri")).startswith("data:"):
            texels = self._textures.embedded(decode_data_uri(uri))
        else:
            texels = self._textures.named(unquote(uri), uri)
        if texels is None:
            return None
        for axis, is_mirrored in zip((1, 0), mirrored, strict=True):
            if is_mirrored:
                texels = torch.cat([texels, texels.flip(axis)], axis)
        return texels[..., :channels]


def displayed(linear: NDArray[Any]) -> Tensor:
    """glTF's factors and vertex colours are linear, but its textures and our colours are sRGB."""
    color = real_tensor(linear, "colour").clamp(0, 1)
    return torch.cat([linear_to_srgb(color[..., :3]), color[..., 3:]], -1)


def _emission(entry: Fields) -> Tensor | None:
    strength = entry.object("extensions").object(EMISSIVE_STRENGTH).number("emissiveStrength", 1)
    linear = (strength * entry.array("emissiveFactor", (3,), default=(0, 0, 0))).clip(min=0)
    return linear_to_srgb(real_tensor(linear, "colour")) if linear.any() else None
