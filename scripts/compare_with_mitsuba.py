"""Compares physical shading with Mitsuba 3's path tracer: `compare_with_mitsuba.py SKY PICTURE`.

Spheres over a grid of roughness and metalness each stand alone in the sky's direct light, and
Mitsuba is given the same BRDF. It prints the PSNR over the spheres' pixels after tone mapping, and
fails under 30 dB. It needs `pip install mitsuba`, and LLVM's library.
"""

import sys
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np
import torch
from fit_ggx_albedo import albedo

import backlit.torch as ops
from backlit.io import read_image, write_image
from backlit.scene import linear_to_srgb, prefilter_environment, tone_map

mi.set_variant("llvm_ad_rgb")

SIDE, SAMPLES, BASE = 64, 512, (0.8, 0.55, 0.3)
ROUGHNESSES, METALNESSES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0), (0.0, 0.5, 1.0)


class Gltf(mi.BSDF):
    """It samples GGX's visible normals and the cosine equally often."""

    def __init__(self, properties: Any) -> None:
        super().__init__(properties)
        self.m_flags = mi.BSDFFlags.GlossyReflection | mi.BSDFFlags.FrontSide
        self.m_components = [self.m_flags]
        self.metallic, alpha = properties["metallic"], properties["roughness"] ** 2
        self.alpha2, self.ggx = alpha**2, mi.MicrofacetDistribution(mi.MicrofacetType.GGX, alpha)
        albedos = np.array([albedo(max(c, 1e-3), alpha, 64) for c in np.linspace(0, 1, 257)])
        self.reflected = mi.Float(albedos @ [0.04, 0.96])

    def eval(self, context: Any, hit: Any, light: Any, active: Any) -> Any:
        view, half = hit.wi, dr.normalize(hit.wi + light)
        masking = sum(
            a.z * dr.sqrt(self.alpha2 + (1 - self.alpha2) * b.z**2)
            for a, b in ((view, light), (light, view))
        )
        f0 = dr.lerp(0.04, mi.Color3f(BASE), self.metallic)
        fresnel = f0 + (1 - f0) * (1 - dr.dot(view, half)) ** 5
        reflected = dr.gather(mi.Float, self.reflected, mi.UInt32(256 * dr.abs(view.z) + 0.5))
        diffuse = (1 - self.metallic) * (1 - reflected) * mi.Color3f(BASE) / dr.pi
        value = (fresnel * self.ggx.eval(half) * 0.5 / masking + diffuse) * light.z
        return dr.select((view.z > 0) & (light.z > 0), value, 0)

    def pdf(self, context: Any, hit: Any, light: Any, active: Any) -> Any:
        half = dr.normalize(hit.wi + light)
        glossy = self.ggx.pdf(hit.wi, half) / (4 * dr.dot(light, half))
        return dr.select((hit.wi.z > 0) & (light.z > 0), (glossy + light.z / dr.pi) / 2, 0)

    def eval_pdf(self, *arguments: Any) -> tuple[Any, Any]:
        return self.eval(*arguments), self.pdf(*arguments)

    def sample(
        self, context: Any, hit: Any, choice: Any, square: Any, active: Any
    ) -> tuple[Any, Any]:
        mirrored = mi.reflect(hit.wi, self.ggx.sample(hit.wi, square)[0])
        sample = dr.zeros(mi.BSDFSample3f)
        sample.wo = dr.select(choice < 0.5, mirrored, mi.warp.square_to_cosine_hemisphere(square))
        sample.eta, sample.sampled_type = 1, +mi.BSDFFlags.GlossyReflection
        value, sample.pdf = self.eval_pdf(context, hit, sample.wo, active)
        return sample, dr.select(sample.pdf > 0, value / sample.pdf, 0)


def traced(sky: torch.Tensor, metallic: float, roughness: float) -> torch.Tensor:
    film = {"type": "hdrfilm", "width": SIDE, "height": SIDE, "filter": {"type": "box"}}
    pose = mi.ScalarTransform4f().look_at([0, 0, 3], [0, 0, 0], [0, 1, 0])
    # Mitsuba's maps have -z at their sides.
    bitmap = mi.Bitmap(sky.roll(sky.shape[1] // 2, 1).numpy())
    scene = {
        "type": "scene",
        "integrator": {"type": "direct", "hide_emitters": True},
        "sensor": {"type": "orthographic", "to_world": pose, "film": film},
        "sky": {"type": "envmap", "bitmap": bitmap},
        "ball": {
            "type": "sphere",
            "bsdf": {"type": "gltf", "metallic": metallic, "roughness": roughness},
        },
    }
    return torch.from_numpy(np.array(mi.render(mi.load_dict(scene, parallel=False), spp=SAMPLES)))


def main() -> None:
    mi.register_bsdf("gltf", Gltf)
    sky, axis = read_image(sys.argv[1]), (torch.arange(4 * SIDE) + 0.5) / (2 * SIDE) - 1
    y, x = torch.meshgrid(-axis, axis, indexing="ij")
    inside = x * x + y * y < 1
    normals = (torch.stack([x, y, (1 - x * x - y * y).abs().sqrt()], -1) * inside[..., None])[None]
    lights = {"environment": sky, "prefiltered": prefilter_environment(sky)}

    def shaded(*numbers: float) -> torch.Tensor:
        surface = torch.tensor(BASE).expand_as(normals), normals, normals
        maps = (torch.full_like(x, each)[None] for each in numbers)
        radiance = ops.shade_surfaces(*surface, *maps, torch.eye(4)[2:3], **lights)
        return radiance.view(SIDE, 4, SIDE, 4, 3).mean((1, 3))

    grids = [
        torch.stack([torch.stack([draw(m, r) for r in ROUGHNESSES]) for m in METALNESSES])
        for draw in (shaded, lambda *numbers: traced(sky, *numbers))
    ]
    ours, theirs = (linear_to_srgb(tone_map(each)) for each in grids)
    errors = (
        (ours - theirs)[:, :, inside.view(SIDE, 4, SIDE, 4).all(3).all(1)].square().mean((2, 3))
    )
    write_image(sys.argv[2], torch.cat([ours, theirs]).transpose(1, 2).flatten(0, 1).flatten(1, 2))
    print("dB by metalness and roughness:", (-10 * errors.log10()).numpy().round(1), sep="\n")
    print(f"In all: {(psnr := -10 * errors.mean().log10()):.1f} dB")
    sys.exit(bool(psnr < 30))


if __name__ == "__main__":
    main()
