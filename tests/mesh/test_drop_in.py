"""What real programs do with nvdiffrast."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch

import backlit.compat.nvdiffrast as dr
import backlit.torch as bt
from mesh import scenes

SIZE = (24, 30)


@pytest.fixture
def ball(device):
    return [t.to(device) for t in scenes.ball()]


def rasterize(pos, tri, size=SIZE, **options):
    return dr.rasterize(dr.RasterizeCudaContext(), pos, tri, size, **options)


def test_a_program_runs_unedited(tmp_path):
    (tmp_path / "beside.py").write_text("SIZE = 4")
    (tmp_path / "program.py").write_text(
        textwrap.dedent("""
        import sys, torch, beside, nvdiffrast
        import nvdiffrast.torch as dr
        from nvdiffrast.torch.ops import RasterizeCudaContext, rasterize

        pos = torch.tensor([[[-1.0, -1, 0, 1], [3, -1, 0, 1], [-1, 3, 0, 1]]])
        tri = torch.tensor([[0, 1, 2]], dtype=torch.int32)
        rast, _ = rasterize(RasterizeCudaContext(), pos, tri, [beside.SIZE] * 2)
        print(__name__, *sys.argv[1:], nvdiffrast.__version__, len(dr.__all__), rast[..., 3].sum())
        """)
    )
    command = [sys.executable, "-m", "backlit.compat", tmp_path / "program.py", "--flag"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert output.strip() == "__main__ --flag 0.4.0 11 tensor(16.)"


def test_gives_the_native_values(ball):
    pos, tri, _ = ball
    rast, rast_db = rasterize(pos, tri)
    raster = bt.rasterize(pos, tri, SIZE, derivatives=True)
    fields = [raster.barycentrics, raster.depth[..., None], raster.triangle_id[..., None] + 1]
    assert torch.equal(rast, torch.cat(fields, -1))
    assert torch.equal(rast_db, raster.derivatives)


def test_gl_contexts_take_their_old_arguments(ball, device):
    with pytest.warns(DeprecationWarning, match="RasterizeGLContext"):
        context = dr.RasterizeGLContext(output_db=False, mode="manual", device=device)
    context.set_context()
    got = dr.rasterize(context, *ball[:2], SIZE)
    context.release_context()
    assert all(map(torch.equal, got, rasterize(*ball[:2])))


def test_a_new_context_and_size_for_each_frame(ball, device):
    held = torch.cuda.memory_allocated if device.type == "cuda" else int
    before, contexts = held(), []
    for frame in range(1, 40):
        contexts.append(dr.RasterizeCudaContext(device))
        assert dr.rasterize(contexts[-1], *ball[:2], (frame, 9))[0].shape == (1, frame, 9, 4)
    assert held() == before


@pytest.mark.parametrize(
    "resolution", [np.array(SIZE), list(np.int32(SIZE)), torch.Size(SIZE), torch.tensor(SIZE)]
)
def test_any_sequence_is_a_resolution(ball, resolution):
    assert torch.equal(rasterize(*ball[:2], resolution)[0], rasterize(*ball[:2])[0])


def test_the_default_device_does_not_matter(device):
    pos, tri, uv = (t.to(device) for t in scenes.ball())
    tex = torch.rand(1, 8, 8, 3, device=device)
    ranges = torch.tensor([[0, len(tri)]], dtype=torch.int32)

    def render():
        rast, rast_db = rasterize(pos[0], tri, ranges=ranges)
        color = dr.texture(tex, *dr.interpolate(uv, rast, tri, rast_db, [0, 1]))
        return dr.antialias(color, rast, pos[0], tri)

    want = render()
    with torch.device("cuda" if torch.cuda.is_available() else "meta"):
        assert torch.equal(render(), want)


def test_rast_may_be_edited_in_place(ball):
    pos, tri, uv = ball
    pos.requires_grad_()
    rast, _ = rasterize(pos, tri)
    keep = (torch.arange(SIZE[1], device=pos.device) < 15)[:, None]
    want = dr.interpolate(uv, rast, tri)[0] * keep
    (want_gradient,) = torch.autograd.grad(want.sum(), pos, retain_graph=True)
    rast[:, :, 15:] = 0
    got = dr.interpolate(uv, rast, tri)[0]
    assert torch.equal(got, want)
    scenes.assert_close(torch.autograd.grad(got.sum(), pos)[0], want_gradient, 1e-5)


def test_rasts_of_parts_may_be_merged_by_depth(ball):
    pos, tri, uv = ball
    ranges = torch.tensor([[0, 30], [30, len(tri) - 30]], dtype=torch.int32)
    parts, _ = rasterize(pos[0], tri, ranges=ranges)
    depth = torch.where(parts[..., 3:] > 0, parts[..., 2:3], 2)
    merged = torch.where(depth[0] < depth[1], parts[0], parts[1])[None]
    images = [
        dr.antialias(dr.interpolate(uv, rast, tri)[0], rast, pos, tri)
        for rast in (merged, rasterize(pos, tri)[0])
    ]
    assert torch.equal(*images)


def test_rast_may_be_built_by_hand(device):
    rast = torch.tensor([[[[0.25, 0.5, 0, 2], [1, 0, 0, 1], [0.3, 0.3, 0, 0]]]], device=device)
    tri = torch.tensor([[3, 2, 1], [0, 1, 2]], dtype=torch.int32, device=device)
    attr = torch.tensor([[4.0], [8], [16], [32]], device=device)
    assert dr.interpolate(attr, rast, tri)[0].flatten().tolist() == [9, 32, 0]


def test_uvs_may_have_their_own_indices(ball):
    pos, tri, uv = ball
    rast, _ = rasterize(pos, tri)
    unwelded = torch.arange(tri.numel(), dtype=torch.int32, device=tri.device).view_as(tri)
    got = dr.interpolate(uv[tri.flatten().long()], rast, unwelded)[0]
    assert torch.equal(got, dr.interpolate(uv, rast, tri)[0])


def test_faces_are_hidden_with_a_negative_w(device):
    pos, tri = (t.to(device) for t in scenes.soup(20, 0.6))
    hidden = pos.clone()
    hidden[:, 30:, 3] = -1
    assert torch.equal(rasterize(hidden, tri)[0], rasterize(pos, tri[:10])[0])


def test_baking_in_uv_space(device):
    uv, tri = (t.to(device) for t in scenes.grid(5, 7))
    pos = torch.cat([2 * uv - 1, torch.zeros_like(uv[:, :1]), torch.ones_like(uv[:, :1])], -1)
    baked = dr.interpolate(uv, rasterize(pos[None], tri, (16, 16))[0], tri)[0]
    tex = torch.rand(1, 16, 16, 3, device=device)
    assert torch.equal(dr.texture(tex, baked, filter_mode="nearest"), tex)


def test_texture_may_be_called_inside_a_backward_pass(device):
    uv = (torch.rand(1, 4, 4, 2, device=device) * 8).floor() / 8 + 1 / 16

    class Shrink(torch.autograd.Function):
        @staticmethod
        def forward(ctx, image):
            return image.clone()

        @staticmethod
        def backward(ctx, grad):
            return dr.texture(grad.repeat(1, 2, 2, 1), uv)

    image = torch.zeros(1, 4, 4, 1, device=device, requires_grad=True)
    (3 * Shrink.apply(image)).sum().backward()
    assert torch.equal(image.grad, torch.full_like(image, 3))


@pytest.mark.parametrize("wanted", range(3), ids=["pos", "attr", "tex"])
def test_only_some_inputs_need_require_grad(ball, wanted):
    pos, tri, uv = ball
    tex = torch.rand(1, 8, 8, 3, device=pos.device)

    def gradients(required):
        inputs = [t.detach().requires_grad_(i in required) for i, t in enumerate((pos, uv, tex))]
        rast, rast_db = rasterize(inputs[0], tri)
        color = dr.texture(inputs[2], *dr.interpolate(inputs[1], rast, tri, rast_db, "all"))
        dr.antialias(color, rast, inputs[0], tri).square().sum().backward()
        return [t.grad for t in inputs]

    alone = gradients({wanted})
    assert [g is not None for g in alone] == [i == wanted for i in range(3)]
    scenes.assert_close(alone[wanted], gradients({0, 1, 2})[wanted], 1e-5)


def test_a_peeler_reserves_its_context_until_the_block_ends(ball):
    context = dr.RasterizeCudaContext()
    with dr.DepthPeeler(context, *ball[:2], SIZE) as peeler:
        first, _ = peeler.rasterize_next_layer()
        with pytest.raises(RuntimeError, match="reserved"):
            dr.rasterize(context, *ball[:2], SIZE)
    assert torch.equal(dr.rasterize(context, *ball[:2], SIZE)[0], first)


def test_the_topology_of_another_mesh_is_refused(ball):
    pos, tri, _ = ball
    rast, _ = rasterize(pos, tri)
    topology = dr.antialias_construct_topology_hash(tri.clone())
    assert torch.equal(
        dr.antialias(rast, rast, pos, tri, topology), dr.antialias(rast, rast, pos, tri)
    )
    with pytest.raises(RuntimeError, match="another mesh"):
        dr.antialias(rast, rast, pos, tri.flip(0), topology)


def test_errors_use_nvdiffrasts_names():
    pos, tri, _ = scenes.ball()
    with pytest.raises(RuntimeError, match=r"`pos` must have shape \[N, V, 4\], but has shape"):
        rasterize(pos[..., :3], tri)
    with pytest.raises(RuntimeError, match=r"`uv_da` must have shape \[N, H, W, 4\]"):
        dr.texture(torch.zeros(1, 2, 2, 1), torch.zeros(1, 2, 2, 2), torch.zeros(1, 2, 2, 2))
    with pytest.raises(RuntimeError, match="3 x 5; pass max_mip_level=3"):
        dr.texture_construct_mip(torch.zeros(1, 24, 40, 1))
    with pytest.raises(RuntimeError, match="`pos` must be on cuda:0 like `glctx`, but is on cpu"):
        dr.rasterize(dr.RasterizeCudaContext(0), pos, tri, SIZE)
