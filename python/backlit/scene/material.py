"""What a mesh's surface is made of."""

from dataclasses import dataclass
from typing import Literal, get_args

from torch import Tensor

from backlit.scene._record import Record

AlphaMode = Literal["blend", "mask", "opaque"]

#: The fields of a `Material` that only physical shading reads, and all those that hold a texture.
PHYSICAL_TEXTURES = "metallic_texture", "roughness_texture", "normal_texture", "occlusion_texture"
TEXTURES = "texture", "emission_texture", *PHYSICAL_TEXTURES


@dataclass(frozen=True, eq=False, kw_only=True)
class Material(Record):
    """A surface's colour is the product of `color`, `texture` and the mesh's vertex colours.

    Each of the three has an optional fourth channel, opacity.

    Attributes:
        color: [3] or [4].
        texture: [H, W, 3] or [H, W, 4]. Row 0 is at v = 0, as in glTF.
        boundary: how the texture continues beyond [0, 1].
        mipmaps: whether distant views read prefiltered levels. An atlas whose charts touch turns
            this off, as the levels would mix them.
        emission: [3], light that the surface gives off, added after lighting.
        emission_texture: [H, W, 3], a factor on `emission`, or the emission itself without it.
        unlit: whether the surface keeps its colour under any light.
        alpha_mode: as in glTF. "blend" takes opacity as it is, "mask" rounds it to 0 below
            `alpha_cutoff` and to 1 otherwise, and "opaque" ignores it.
        srgb: whether the colours are known to be sRGB. They are then interpolated between vertices,
            multiplied and added as linear values, as glTF specifies; the result is sRGB again.
        metallic, roughness: one number each, from 0 to 1; by default 0 and 1. These and all that
            follow count only under `Lights`.
        metallic_texture, roughness_texture: [H, W, 1], a factor on that, or the value itself.
        normal_texture: [H, W, 3], a direction as glTF stores it: (½, ½, 1) is the surface's own.
        normal_scale: a factor on how far it leans.
        occlusion_texture: [H, W, 1], a factor on the environment's light.
        occlusion_strength: how much of its effect counts.
    """

    color: Tensor | None = None
    texture: Tensor | None = None
    boundary: Literal["wrap", "clamp"] = "wrap"
    mipmaps: bool = True
    emission: Tensor | None = None
    emission_texture: Tensor | None = None
    unlit: bool = False
    alpha_mode: AlphaMode = "blend"
    alpha_cutoff: float = 0.5
    srgb: bool = False
    metallic: Tensor | float | None = None
    metallic_texture: Tensor | None = None
    roughness: Tensor | float | None = None
    roughness_texture: Tensor | None = None
    normal_texture: Tensor | None = None
    normal_scale: float = 1.0
    occlusion_texture: Tensor | None = None
    occlusion_strength: float = 1.0

    def __post_init__(self) -> None:
        for name in ("metallic", "roughness"):
            if not isinstance(getattr(self, name), (int, float)):
                self._expect(name)
        for name in ("metallic_texture", "roughness_texture", "occlusion_texture"):
            self._expect(name, "H", "W", 1)
        self._expect("normal_texture", "H", "W", 3)
        self._expect("color", (3, 4))
        self._expect("texture", "H", "W", (3, 4))
        self._expect("emission", 3)
        self._expect("emission_texture", "H", "W", 3)
        if self.alpha_mode not in get_args(AlphaMode):
            self._refuse("alpha_mode", f"one of {get_args(AlphaMode)}", repr(self.alpha_mode))

    @property
    def is_textured(self) -> bool:
        """Whether it has any map."""
        return any(getattr(self, name) is not None for name in TEXTURES)
