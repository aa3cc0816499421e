"""`march_volumes` against the reference, against finite differences, and against itself."""

import pytest
import torch

from backlit.torch import build_bvh, march_volumes, volume_bounds
from volumes.reference import POSES, assert_agree, differentiate, make_scene, march, moved

MODES = {
    "additive": {},
    "multiplicative": {"accumulation": "multiplicative", "min_transmittance": 0.2},
    "hybrid": {"accumulation": "hybrid", "additivity": 0.6},
}
TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-10}
BOXES = (*POSES, "templates")


def assert_matches_reference(scene, device, dtype=torch.float64):
    got = differentiate(march_volumes, moved(scene, device, dtype))
    assert_agree(got, differentiate(march, scene), TOLERANCE[dtype])
    return got


@pytest.mark.parametrize("warp", [None, (3, 2, 4)], ids=["plain", "warped"])
@pytest.mark.parametrize("mode", MODES)
def test_values_and_gradients_match_the_reference(device, dtype, mode, warp):
    got = assert_matches_reference(make_scene(density=6, warp=warp) | MODES[mode], device, dtype)
    stopped = got["opacity"] >= (0.8 if mode == "multiplicative" else 1)
    assert 0 < stopped.sum() < stopped.numel()
    assert got["tmax"].any()


@pytest.mark.parametrize("mode", MODES)
def test_gradients_match_finite_differences(device, mode):
    scene = make_scene(3, (2, 3), (2, 2, 3), density=9, size=0.7, warp=(2, 2, 2)) | MODES[mode]
    scene = moved(scene, device)
    names = [name for name, value in scene.items() if torch.is_tensor(value)]
    assert torch.autograd.gradcheck(
        lambda *tensors: march_volumes(**scene | dict(zip(names, tensors, strict=True))),
        [scene[name].requires_grad_() for name in names],
        eps=1e-7,
        atol=1e-6,
        rtol=1e-5,
        nondet_tol=1e-12,
        fast_mode=True,
    )


@pytest.mark.parametrize("mode", MODES)
def test_negative_densities_do_not_undo_a_stop(device, mode):
    scene = make_scene(density=24) | MODES[mode]
    scene["templates"][..., 3] -= 9
    assert_matches_reference(scene, device)


@pytest.mark.parametrize(("scale", "exponent"), [(0, 8), (2, 1), (5, 2.5), (-1, 4)])
def test_any_fade(device, scale, exponent):
    assert_matches_reference(
        make_scene() | {"fade_scale": scale, "fade_exponent": exponent}, device
    )


@pytest.mark.parametrize("voxels", [(1, 1, 1), (1, 3, 1), (2, 1, 2)])
def test_axes_with_a_single_voxel(device, voxels):
    assert_matches_reference(make_scene(voxels=voxels, warp=voxels), device)


def test_sheared_and_mirrored_boxes_are_bounded_whole(device):
    scene = make_scene(size=0.25)
    scene["rotations"] = 0.5 * scene["rotations"] + 0.2 * torch.rand(6, 3, 3)
    scene["scales"][::2, 1] *= -1
    assert_matches_reference(scene, device)


def test_hybrid_spans_the_other_two(device):
    scene = moved(make_scene(), device)
    for additivity, mode in ((0, "multiplicative"), (1, "additive")):
        torch.testing.assert_close(
            march_volumes(**scene, accumulation="hybrid", additivity=additivity),
            march_volumes(**scene, accumulation=mode, min_transmittance=0),
        )


def test_a_uniform_slab_ends_at_tmax(device):
    tmax = torch.tensor([1.0, 1.5, 1.6, 9.0], device=device, requires_grad=True)
    one = torch.ones(1, 3, device=device)
    _, opacity, _ = march_volumes(
        torch.tensor([0, 0, -1.99], device=device),
        torch.tensor([0, 0, 1.0], device=device).expand(4, 3),
        *(0 * one, one.diag_embed(), one, torch.full((1, 2, 2, 2, 4), 0.4, device=device)),
        step=0.25,
        tmax=tmax,
        fade_scale=0,
    )
    opacity.sum().backward()
    assert opacity.tolist() == pytest.approx([0, 0.2, 0.24, 0.8])
    assert tmax.grad.tolist() == pytest.approx([0, 0.4, 0.4, 0])


@pytest.mark.parametrize(
    ("fade", "voxels", "densities"),
    [
        ((8, 8), (4, 4, 4), (0, 4)),
        ((8, 8), (2, 2, 2), (-4, 12)),
        ((8, 2), (2, 3, 2), (0, 12)),
        ((0, 8), (3, 2, 5), (0, 1.5)),
    ],
)
def test_fine_steps_summed_in_runs_equal_every_step_taken(device, fade, voxels, densities):
    scene = make_scene(3, (4, 5), voxels, density=densities[1] - densities[0], size=0.6)
    scene |= {"step": 2**-11, "fade_scale": fade[0], "fade_exponent": fade[1]}
    scene["templates"][..., 3] += densities[0]
    scene = moved(moved(scene, "cpu", torch.float32), "cpu", torch.float64)
    got = differentiate(march_volumes, moved(scene, device, torch.float32))
    assert 0 < (got["opacity"] == 1).sum() < 20
    assert_agree(got, differentiate(march, scene), 1e-4)


@pytest.mark.parametrize("shared", [False, True])
def test_a_batch_equals_a_loop(device, shared):
    scenes = [moved(make_scene(), device) for _ in range(3)]
    if shared:
        scenes = [scene | {name: scenes[0][name] for name in BOXES} for scene in scenes]
    batch = scenes[0] | {
        name: torch.stack([scene[name] for scene in scenes[: 1 if shared and name in BOXES else 3]])
        for name in scenes[0].keys() - {"step"}
    }

    def loop(step, **batch):
        views = [{k: v[i % len(v)] for k, v in batch.items()} for i in range(3)]
        results = [march_volumes(**view, step=step) for view in views]
        return [torch.stack(parts) for parts in zip(*results, strict=True)]

    assert_agree(differentiate(march_volumes, batch), differentiate(loop, batch), 1e-12)


@pytest.mark.parametrize("shape", [(), (45,), (1, 45), (45, 1), (3, 5, 3), (1, 3, 5, 3)])
def test_rays_may_have_any_shape(device, shape):
    scene = moved(make_scene(), device) | {"tmin": 0.9}
    scene["origins"] = scene["origins"][0, 0]

    def arranged(tensor):
        flat = tensor.flatten(0, 1)
        return flat.view(*shape, *tensor.shape[2:]) if shape else flat[22]

    got = march_volumes(**scene | {name: arranged(scene[name]) for name in ("directions", "tmax")})
    torch.testing.assert_close(list(got), [arranged(each) for each in march_volumes(**scene)])


@pytest.mark.parametrize("stored", [torch.float32, torch.float16])
def test_channels_first(device, stored):
    scene = moved(make_scene(warp=(2, 3, 4)), device, torch.float32)
    scene["templates"] = scene["templates"].to(stored)

    def transposed(templates, warps, **rest):
        grids = {"templates": templates.movedim(-1, 1), "warps": warps.movedim(-1, 1)}
        return march_volumes(**rest, **grids, channels_last=False)

    tolerance = 10 * torch.finfo(stored).eps
    assert_agree(differentiate(transposed, scene), differentiate(march_volumes, scene), tolerance)


@pytest.mark.parametrize("mode", ["additive", "hybrid"])
@pytest.mark.parametrize("warp", [None, (2, 2, 2)], ids=["plain", "warped"])
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_precision_templates_are_summed_in_float32(device, half, warp, mode):
    scene = moved(make_scene(warp=warp), device, torch.float32) | MODES[mode]
    stored = scene["templates"].to(half)
    with torch.autocast(device.type, half):
        got = differentiate(march_volumes, scene | {"templates": stored})
    expected = differentiate(march_volumes, scene | {"templates": stored.float()})
    torch.testing.assert_close(got.pop("templates"), expected.pop("templates").to(half))
    assert_agree(got, expected, 1e-5)


@pytest.mark.parametrize("name", [*BOXES, "warps", "origins", "directions", "tmin", "tmax"])
def test_each_gradient_is_right_when_asked_for_alone(device, name):
    scene = moved(make_scene(warp=(2, 2, 2)), device)
    alone = differentiate(march_volumes, scene, only=[name])
    torch.testing.assert_close(alone[name], differentiate(march_volumes, scene)[name])


def test_a_kept_tree_refitted_to_moved_boxes(device):
    before, scene = (moved(make_scene(40, size=0.15), device) for _ in range(2))
    tree = build_bvh(volume_bounds(*(before[name] for name in POSES)))
    tree = tree.refit(volume_bounds(*(scene[name] for name in POSES)))
    got = differentiate(march_volumes, scene | {"bvh": tree})
    assert_agree(got, differentiate(march_volumes, scene), 1e-12)


@pytest.mark.parametrize("mode", ["additive", "multiplicative"])
def test_deterministic_gradients_repeat_bit_for_bit(device, deterministic, mode):
    scene = moved(make_scene(image=(16, 24), warp=(2, 2, 2)), device, torch.float32) | MODES[mode]
    threads, runs = torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            runs.append(differentiate(march_volumes, scene))
    finally:
        torch.set_num_threads(threads)
    assert_agree(*runs, 0)
    torch.use_deterministic_algorithms(False)
    assert_agree(runs[0], differentiate(march_volumes, scene), 1e-5)


@pytest.mark.cuda
def test_a_captured_graph_replays_with_moved_boxes():
    scene, later = (moved(make_scene(40, (16, 16), size=0.2), "cuda", torch.float32) for _ in "ab")
    leaves = [scene[name].requires_grad_() for name in BOXES]

    def step():
        color = march_volumes(**scene).color
        return color.detach(), *torch.autograd.grad(color.sum(), leaves)

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        replayed = step()
    for name in BOXES:
        scene[name].detach().copy_(later[name])
    graph.replay()
    torch.testing.assert_close(replayed, step(), rtol=1e-4, atol=1e-4)
