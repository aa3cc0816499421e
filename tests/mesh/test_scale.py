"""Large meshes and images. Some sizes only a large GPU takes in reasonable time."""

import pytest
import torch

import backlit.compat.nvdiffrast as dr
import backlit.torch as bt
from mesh import scenes

pytestmark = pytest.mark.unemulated


@pytest.fixture(autouse=True)
def _on_the_device(request, device):
    if device.type == "cpu" and request.node.get_closest_marker("cuda"):
        pytest.skip("too large for the CPU")
    with device:
        yield
    torch.cuda.empty_cache()


ONLY_ON_A_GPU = [pytest.mark.large, pytest.mark.cuda]


def sheet(cells, z=0.0):
    """A grid that fills the screen."""
    uv, triangles = scenes.grid(cells, cells)
    return torch.cat([2 * uv - 1, 0 * uv + torch.tensor([z, 1])], -1), triangles, uv


@pytest.mark.parametrize(
    ("cells", "side"),
    [
        pytest.param(884, 512, id="triangles smaller than pixels"),
        pytest.param(700, 8192, id="atlas", marks=pytest.mark.large),
        pytest.param(7072, 4096, id="100M triangles", marks=ONLY_ON_A_GPU),
        pytest.param(300, 16384, id="16384 pixels", marks=ONLY_ON_A_GPU),
        pytest.param(1, 16384, id="two triangles", marks=ONLY_ON_A_GPU),
    ],
)
def test_a_sheet_shows_its_own_coordinates(cells, side):
    positions, triangles, uv = sheet(cells)
    positions.requires_grad_()
    raster = bt.rasterize(positions, triangles, (side, side))
    image = bt.antialias(bt.interpolate(uv, raster, triangles), raster, positions, triangles)
    assert raster.mask.all()
    centres = (torch.arange(side) + 0.5) / side
    assert (image[0, :, :, 0] - centres).abs().max() < 0.1 / side
    assert (image[0, :, :, 1] - centres[:, None]).abs().max() < 0.1 / side

    # Moving the sheet right lowers the coordinate that each pixel sees, unless it is at a limit.
    image[..., 0].mean().backward()
    assert -0.501 < positions.grad[:, 0].double().sum() < -0.4


@pytest.mark.large
def test_peeling_forty_million_triangles():
    sheets = [sheet(2236, z) for z in (0.5, -0.5, 0.25, 0.0)]
    positions = torch.cat([s[0] for s in sheets])
    triangles = torch.cat([s[1] + i * len(s[0]) for i, s in enumerate(sheets)])
    layers = bt.rasterize_layers(positions, triangles, (512, 512), 5)
    shown = [(layer.triangle_id // len(sheets[0][1])).unique().tolist() for layer in layers]
    assert shown == [[1], [3], [2], [0], [-1]]


def test_ids_past_two_to_the_24_lead_to_the_right_triangle():
    positions, triangles, uv = sheet(4)
    padded = torch.cat([triangles.new_zeros(2**24 + 1, 3), triangles])
    images = [
        dr.interpolate(
            uv, dr.rasterize(dr.RasterizeCudaContext(), positions[None], t, (64, 64))[0], t
        )[0]
        for t in (triangles, padded)
    ]
    assert torch.equal(*images)
    native = [bt.rasterize(positions, t, (64, 64)).triangle_id for t in (triangles, padded)]
    assert torch.equal(native[0] + 2**24 + 1, native[1])

    # Shrunk, it has an outline, which is found through the neighbours of those triangles.
    positions = (positions * torch.tensor([0.6, 0.7, 1, 1])).requires_grad_()
    masks = [bt.render_mesh(positions, t, (64, 64), colors=uv).mask for t in (triangles, padded)]
    assert torch.equal(*masks)
    scenes.assert_close(*(torch.autograd.grad(mask.sum(), positions)[0] for mask in masks), 1e-5)


def test_a_dense_mesh_crowded_into_a_few_pixels():
    positions, triangles, uv = sheet(320)
    side = torch.tensor(20.4, requires_grad=True)
    positions = torch.cat([positions[:, :2] * side / 1024, positions[:, 2:]], -1)
    assert bt.rasterize(positions, triangles, (1024, 1024)).mask.sum() == 400
    area = bt.render_mesh(positions, triangles, (1024, 1024), colors=uv).mask.sum()
    area.backward()
    # Each side crosses 20 rows of pixels.
    assert area.item() == pytest.approx(400 + 4 * 20 * 0.2, abs=0.05)
    assert side.grad.item() == pytest.approx(4 * 20 / 2, rel=1e-3)


def test_more_images_than_a_grid_dimension_holds():
    positions, triangles, uv = sheet(1)
    raster = bt.rasterize(positions.expand(70_000, -1, -1), triangles, (2, 2))
    image = bt.interpolate(uv, raster, triangles)
    assert torch.equal(image, image[:1].expand_as(image))
    assert image[-1, 0, 0].tolist() == [0.25, 0.25]


@pytest.mark.large
@pytest.mark.cuda
def test_offsets_past_two_to_the_31():
    texels = torch.zeros(3, 16384, 16384, 4, requires_grad=True)
    with torch.no_grad():
        texels[2, -2:, -2:] = 7
    uv = torch.full((3, 1, 1, 2), 1 - 1 / 16384)
    color = bt.texture(texels, uv, level_bias=torch.full((3, 1, 1), 0.5))
    color.sum().backward()
    assert color[:, 0, 0, 0].tolist() == [0, 0, 7]
    assert texels.grad[2, -1, -1].tolist() == [0.25] * 4


@pytest.mark.large
@pytest.mark.cuda
def test_running_out_of_memory_is_an_ordinary_exception():
    positions, triangles, _ = sheet(2)
    with pytest.raises(torch.OutOfMemoryError):
        bt.rasterize(positions.expand(64, -1, -1), triangles, (32768, 32768))
    assert bt.rasterize(positions, triangles, (8, 8)).mask.all()
