"""From pictures of a mesh back into its texture."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import interpolate

import backlit.torch as ops
from backlit._core import ArgumentError
from backlit.scene.camera import Camera
from backlit.scene.material import Material
from backlit.scene.mesh import Mesh, with_opacity
from backlit.scene.shading import surface_color
from backlit.scene.tiling import through_lens


@torch.enable_grad()
def bake_texture(mesh: Mesh, camera: Camera, images: Tensor, resolution: tuple[int, int]) -> Tensor:
    """A texture [Ht, Wt, 3] for the mesh's `uv` that holds the mean of what the images show.

    The images are [N, H, W, 3], or [N, H, W, 4] with a weight such as alpha. A view counts as much
    as it has pixels on a texel, so near and frontal ones prevail, and hidden surfaces get nothing.
    Texels that no view sees are filled by `pad_texture`. The result carries no gradient.
    """
    expected = [len(camera), camera.height, camera.width]
    if list(images.shape) not in ([*expected, 3], [*expected, 4]):
        raise ArgumentError(
            f"bake_texture: `images` must be {expected} by 3 or 4, but is {list(images.shape)}"
        )
    # The adjoint of a texture lookup adds each pixel to the texels that it would have read.
    probe = images.new_zeros(*resolution, 4, requires_grad=True)
    mesh = replace(
        mesh.detach(), colors=None, materials=(Material(texture=probe),), material_ids=None
    )

    def draw(linear: Camera) -> Tensor:
        positions, size = linear.clip_positions(mesh.vertices), (linear.height, linear.width)
        raster = ops.rasterize(positions, mesh.triangles, size, derivatives=True)
        return surface_color(mesh, raster) * raster.mask[..., None]

    for index, image in enumerate(with_opacity(images.detach())):
        picture = through_lens(draw, camera[index].detach())[0]
        pull_back(picture, with_opacity(image[..., :3]) * image[..., 3:])
    assert probe.grad is not None
    sums, weights = probe.grad.split([3, 1], -1)
    return pad_texture(sums / weights.clamp(min=1e-12), weights[..., 0] > 1e-6)


def pull_back(result: Tensor, gradient: Tensor) -> None:
    """`result.backward(gradient)`, which takes seconds to import SymPy, only to compare shapes."""
    (result * gradient).sum().backward()


def pad_texture(texture: Tensor, valid: Tensor) -> Tensor:
    """Fills textures [..., H, W, C] smoothly where `valid` [..., H, W] is false, to hide seams.

    This is pull-push (Gortler et al. 1996): gaps take their colour from a copy of half the size.
    """
    if max(valid.shape[-2:]) == 1:
        return texture
    planes = torch.cat([texture, torch.ones_like(texture[..., :1])], -1).where(valid[..., None], 0)
    half = [(side + 1) // 2 for side in valid.shape[-2:]]
    coarse = _resized(planes, half, "area")
    coarse = pad_texture(coarse[..., :-1] / coarse[..., -1:].clamp(min=1e-6), coarse[..., -1] > 0)
    return texture.where(valid[..., None], _resized(coarse, valid.shape[-2:], "bilinear"))


def _resized(textures: Tensor, size: Sequence[int], mode: str) -> Tensor:
    planes = textures.reshape(-1, *textures.shape[-3:]).movedim(-1, 1)
    resized: Tensor = interpolate(planes, list(size), mode=mode).movedim(1, -1)
    return resized.reshape(*textures.shape[:-3], *resized.shape[1:])
