import pytest
import torch

import backlit.torch as bt
from backlit import ArgumentError
from mesh import scenes

SIZE = (30, 41)


def finish_chain(color, raster, positions, triangles):
    mask = raster.mask[..., None].to(color.dtype)
    color, mask = bt.antialias([color * mask, mask], raster, positions, triangles)
    return color, mask[..., 0], raster.depth


@pytest.mark.parametrize("shape", [(1,), (3,), (2, 6)])
def test_colors_equal_the_chain(device, dtype, shape):
    positions, triangles, uv = (t.to(device) for t in scenes.ball(images=2))
    inputs = scenes.leaves(device, dtype, positions, torch.rand(*shape[:-1], len(uv), shape[-1]))
    raster = bt.rasterize(inputs[0], triangles, SIZE)
    want = finish_chain(bt.interpolate(inputs[1], raster, triangles), raster, inputs[0], triangles)
    got = bt.render_mesh(inputs[0], triangles, SIZE, colors=inputs[1])
    scenes.assert_same_function(got, inputs, want, inputs, scenes.tolerance_of(dtype) / 10)


@pytest.mark.parametrize(
    ("channels", "filter", "boundary"),
    [
        (3, "auto", "wrap"),
        (4, "linear", "zero"),
        (5, "linear-mipmap-nearest", "clamp"),
        (2, "nearest", "wrap"),
    ],
)
def test_textures_equal_the_chain(device, dtype, channels, filter, boundary):
    positions, triangles, uv = (t.to(device) for t in scenes.ball(images=2))
    uv_triangles = torch.arange(triangles.numel(), device=device).view(-1, 3)
    uv = 1.4 * uv[triangles.flatten()] - 0.2
    inputs = scenes.leaves(device, dtype, positions, uv, torch.rand(2, 40, 50, channels))
    positions, uv, texels = inputs
    modes = {"filter": filter, "boundary": boundary}

    raster = bt.rasterize(positions, triangles, SIZE, derivatives=True)
    color = bt.texture(texels, *bt.interpolate(uv, raster, uv_triangles, derivatives=True), **modes)
    want = finish_chain(color, raster, positions, triangles)
    got = bt.render_mesh(
        positions, triangles, SIZE, uv=uv, texels=texels, uv_triangles=uv_triangles, **modes
    )
    scenes.assert_same_function(got, inputs, want, inputs, scenes.tolerance_of(dtype))


@pytest.mark.usefixtures("deterministic")
@pytest.mark.parametrize("output", ["color", "mask"])
@pytest.mark.parametrize("wanted", ["positions", "colors"])
def test_each_gradient_alone_equals_the_chains(device, output, wanted):
    """In the mode that runs every adjoint twice."""
    positions, triangles, uv = (t.to(device) for t in scenes.ball(images=2))
    inputs = {"positions": positions, "colors": uv}
    leaf = inputs[wanted].requires_grad_()
    raster = bt.rasterize(positions, triangles, SIZE)
    color, mask, _ = finish_chain(
        bt.interpolate(uv, raster, triangles), raster, positions, triangles
    )
    want = color if output == "color" else mask + 0 * leaf.sum()
    got = getattr(bt.render_mesh(positions, triangles, SIZE, colors=uv), output)
    scenes.assert_same_function([got], [leaf], [want], [leaf], 2e-5)


def test_sums_crowded_onto_one_triangle_are_whole(device):
    positions = torch.tensor([[-1.0, -1, 0, 1], [3, -1, 0, 1], [-1, 3, 0, 1]], device=device)
    triangles = torch.tensor([[0, 1, 2]], device=device)
    for dtype, deterministic in [
        (torch.float32, False),
        (torch.float32, True),
        (torch.bfloat16, False),
    ]:
        (colors,) = scenes.leaves(device, dtype, torch.rand(3, 3))
        torch.use_deterministic_algorithms(deterministic)
        try:
            bt.render_mesh(positions, triangles, (64, 64), colors=colors).color.sum().backward()
        finally:
            torch.use_deterministic_algorithms(False)
        want = torch.tensor([[2048.0], [1024], [1024]]).expand(3, 3)
        scenes.assert_close(colors.grad, want, 1e-5)


def test_an_empty_mesh_gives_an_empty_image(device):
    positions, uv, texels = scenes.leaves(
        device, torch.float32, torch.zeros(0, 4), torch.zeros(0, 2), torch.ones(1, 4, 4, 3)
    )
    triangles = torch.zeros(0, 3, dtype=torch.int32, device=device)
    image = bt.render_mesh(positions, triangles, SIZE, uv=uv, texels=texels)
    sum(part.sum() for part in image).backward()
    assert image.color.shape == (1, *SIZE, 3)
    assert not any(t.any() for t in (*image, texels.grad))


def test_errors_name_the_argument():
    positions, triangles, uv = scenes.ball()
    with pytest.raises(ArgumentError, match=r"either `colors`, or `uv` and `texels`.*\['uv'\]"):
        bt.render_mesh(positions, triangles, SIZE, uv=uv)
    with pytest.raises(ArgumentError, match=r"`uv` must have shape \[U, 2\]"):
        bt.render_mesh(positions, triangles, SIZE, uv=uv[:, :1], texels=torch.ones(1, 2, 2, 1))
