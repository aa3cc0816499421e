"""Crowds, voids, bad numbers and absurd steps."""

import math

import pytest
import torch

from backlit import ArgumentError
from backlit.compat.mvp import compute_raydirs, mvpraymarch
from backlit.torch import march_volumes
from volumes.reference import POSES, assert_agree, differentiate, make_scene, march, moved

BOXES = (*POSES, "templates")
OUTPUTS = ("color", "opacity", "depth")


@pytest.mark.parametrize("mode", ["additive", "multiplicative"])
@pytest.mark.parametrize(
    ("count", "size", "spread", "density"),
    [(700, 0.8, 0.2, 0.004), (900, 0.12, 1, 0.6), (900, 0.03, 0.15, 6)],
    ids=["all overlapping", "many along a ray", "in a few pixels"],
)
def test_no_box_is_dropped_from_a_crowd(device, mode, count, size, spread, density):
    scene = make_scene(count, (5, 7), (2, 2, 2), density, size) | {"accumulation": mode}
    scene["positions"] *= spread
    scene["step"] = 0.15
    got = differentiate(march_volumes, moved(scene, device))
    assert got["opacity"].max() > 0.3
    assert_agree(got, differentiate(march, scene), 1e-10)


def test_rays_in_no_order_at_all(device):
    scene = make_scene(600, (4, 10), (2, 2, 2), size=0.08)
    scene["directions"] = torch.randn(4, 10, 3).double()
    scene["origins"] = 0.3 * torch.randn(4, 10, 3) - 1.5 * scene["directions"]
    assert_agree(
        differentiate(march_volumes, moved(scene, device)), differentiate(march, scene), 1e-10
    )


def by_mvp(origins, directions, positions, rotations, scales, templates, step, tmin, tmax):
    """The drop-in, which takes whole steps, gives rays no gradient and has no depth."""
    rays = (origins[None], directions[None], step, torch.stack([tmin, tmax], -1)[None])
    poses = (positions[None], rotations[None], 1 / scales[None])
    rgba = mvpraymarch(*rays, poses, templates[None], None, sortprims=True)[0]
    return rgba[..., :3], rgba[..., 3]


@pytest.fixture(params=[march_volumes, by_mvp])
def draw(request):
    """The outputs and gradients of a scene, from either interface."""
    only = BOXES if request.param is by_mvp else None
    return lambda scene: differentiate(request.param, scene, only)


@pytest.mark.parametrize("image", [(1, 1), (7, 13), (1, 300), (17, 2)])
def test_awkward_image_sizes(device, image):
    scene = make_scene(image=image, size=0.9) | {"tmax": torch.full(image, 9.0).double()}
    expected = differentiate(march, scene)
    assert_agree(differentiate(march_volumes, moved(scene, device)), expected, 1e-10)
    expected = differentiate(lambda **scene: march(**scene)[:2], scene, BOXES)
    assert_agree(differentiate(by_mvp, moved(scene, device), BOXES), expected, 1e-10)


def test_the_drop_in_has_no_limit_on_the_boxes_along_a_ray(device):
    scene = make_scene(700, (2, 3), (2, 2, 2), 0.004, 0.8) | {"step": 0.15}
    scene["positions"] *= 0.2
    scene["tmax"] += 9
    expected = differentiate(lambda **scene: march(**scene)[:2], scene, BOXES)
    assert_agree(differentiate(by_mvp, moved(scene, device), BOXES), expected, 1e-10)


@pytest.mark.parametrize(
    ("count", "side"), [(300, 24), pytest.param(32_768, 512, marks=pytest.mark.large)]
)
def test_a_whole_image_agrees_with_its_strips(device, count, side):
    scene = moved(make_scene(count, (side, side), (2, 2, 2), size=0.5 * count ** (-1 / 3)), device)

    def in_strips(**scene):
        rays = {name: scene[name].split(side // 3 + 1) for name in scene.keys() - {*BOXES, "step"}}
        strips = [march_volumes(**scene | {k: v[i] for k, v in rays.items()}) for i in range(3)]
        return [torch.cat(parts) for parts in zip(*strips, strict=True)]

    assert_agree(differentiate(in_strips, scene), differentiate(march_volumes, scene), 1e-10)


def test_rays_that_start_inside_boxes(device):
    scene = make_scene(size=1.2, density=0.3)
    scene |= {"origins": 0 * scene["origins"], "tmin": 0 * scene["tmin"]}
    scene["directions"] = torch.randn_like(scene["directions"])
    got = differentiate(march_volumes, moved(scene, device))
    assert got["opacity"].all()
    assert_agree(got, differentiate(march, scene), 1e-10)


@pytest.mark.parametrize("case", ["no boxes", "no rays", "behind", "empty range"])
def test_nothing_in_view_gives_zeros(device, draw, case):
    scene = make_scene(0 if case == "no boxes" else 4, (0, 3) if case == "no rays" else (5, 9))
    if case == "behind":
        scene["positions"][:, 2] -= 5
    if case == "empty range":
        scene["tmax"] = scene["tmin"] - 1
    results = draw(moved(scene, device, torch.float32))
    assert results["color"].shape == scene["directions"].shape
    assert not any(result.any() for result in results.values())


def test_one_box_in_a_corner_and_an_empty_view_in_a_batch(device):
    scene = make_scene(2, (20, 36), size=0.04, density=30) | {"step": 0.01}
    scene["positions"][0] = scene["origins"][-1, -1] + 2 * scene["directions"][-1, -1]
    scene["positions"][1, 2] -= 5

    def beside_an_empty_view(step, **tensors):
        batch = {name: torch.stack([tensor, tensor]) for name, tensor in tensors.items()}
        batch["positions"][0, :, 2] -= 5
        return [each.sum(0) for each in march_volumes(**batch, step=step)]

    got = differentiate(beside_an_empty_view, moved(scene, device))
    assert 0 < got["opacity"].count_nonzero() == got["opacity"][-4:, -4:].count_nonzero()
    assert not any(got[name][1].any() for name in BOXES)
    assert_agree(got, differentiate(march, scene), 1e-10)


def test_a_broken_camera_gives_the_drop_in_an_empty_view(device):
    scene = moved(make_scene(), device, torch.float32)
    rotations = torch.eye(3, device=device).repeat(4, 1, 1)
    viewpoints, focal = -3 * rotations[:, 2], rotations.new_full((4, 2), 20)
    viewpoints[1, 0], rotations[2], focal[3] = math.nan, 0, 0
    rays = compute_raydirs(viewpoints, rotations, focal, rotations.new_full((4, 2), 3), (7, 5), 1)
    boxes = [torch.stack([scene[name]] * 4).requires_grad_() for name in BOXES]
    rgba = mvpraymarch(*rays[:2], 0.1, rays[2], boxes[:3], boxes[3], None)
    for each in (rgba, *torch.autograd.grad(rgba.sum(), boxes)):
        assert each.isfinite().all()
        assert each.flatten(1).any(1).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("name", "value"),
    [(name, value) for name in POSES for value in (math.nan, math.inf)]
    + [("scales", 0), ("scales", 1e-44), ("positions", 1e30), ("positions", -3e38)],
)
def test_a_bad_box_is_skipped_and_the_rest_are_unchanged(device, name, value):
    scene = moved(make_scene(), device, torch.float32) | {"tmax": math.inf}
    expected = differentiate(march_volumes, scene | {key: scene[key][1:] for key in BOXES})
    scene[name][0].view(-1)[2] = value
    got = differentiate(march_volumes, scene)
    assert not any(got[key][0].any() for key in BOXES)
    assert_agree(got | {key: got[key][1:] for key in BOXES}, expected, 1e-5)


@pytest.mark.parametrize("name", ["templates", "warps"])
def test_bad_voxels_affect_only_the_rays_through_their_box(device, name):
    scene = moved(make_scene(image=(8, 12), size=0.25, warp=(2, 2, 2)), device, torch.float32)
    alone = scene | {key: scene[key][:1] for key in (*BOXES, "warps")}
    touched = differentiate(march_volumes, alone)["templates"].any()
    spared = (march_volumes(**alone | {"warps": None}).opacity == 0).cpu()
    expected = differentiate(march_volumes, scene)
    scene[name][0] = math.nan
    got = differentiate(march_volumes, scene)
    assert touched
    assert expected["opacity"][spared].any()
    for key in (*OUTPUTS, "directions"):
        torch.testing.assert_close(got[key][spared], expected[key][spared])


@pytest.mark.parametrize(
    ("name", "value"),
    [(name, math.nan) for name in ("origins", "directions", "tmin", "tmax")]
    + [("origins", math.inf), ("origins", 1e38), ("directions", -math.inf), ("tmin", math.inf)],
)
def test_a_bad_ray_is_empty_and_its_neighbours_are_unchanged(device, name, value):
    scene = moved(make_scene(), device, torch.float32)
    emptied = scene["tmax"].clone()
    emptied[2, 4] = 0
    expected = differentiate(march_volumes, scene | {"tmax": emptied})
    scene[name][2, 4] = value
    assert_agree(differentiate(march_volumes, scene), expected, 1e-5)


def test_a_ray_without_direction_or_end_is_empty(device):
    scene = moved(make_scene(size=0.9), device, torch.float32) | {"tmax": math.inf}
    scene["origins"], scene["directions"] = 0 * scene["origins"], 0 * scene["directions"]
    assert not march_volumes(**scene).opacity.any()
    assert march_volumes(**scene | {"tmax": 3.0}).opacity.all()


def test_a_box_without_end_fills_the_range(device):
    scene = make_scene(density=0.5)
    scene["rotations"][0, :, 1:] = 0
    assert_agree(
        differentiate(march_volumes, moved(scene, device)), differentiate(march, scene), 1e-10
    )


def test_a_distant_box_costs_nothing_and_changes_no_other_ray(device):
    scene = moved(make_scene(density=1), device) | {"tmax": math.inf, "step": 0.01}
    expected = march_volumes(**scene | {key: scene[key][1:] for key in BOXES})
    scene["positions"][0] = scene["origins"][2, 4] + 1e6 * scene["directions"][2, 4]
    got = march_volumes(**scene)
    assert (got.opacity - expected.opacity > 1e-9).nonzero().tolist() == [[2, 4]]
    assert (got.opacity >= expected.opacity - 1e-9).all()


@pytest.mark.parametrize("step", [0, -1, math.nan, math.inf])
def test_a_step_that_goes_nowhere_is_refused(device, step):
    with pytest.raises(ArgumentError, match="`step` must be positive and finite"):
        march_volumes(**moved(make_scene(), device) | {"step": step})


@pytest.mark.parametrize(
    "changes", [{"step": 1e-9}, {"step": 1e-300}, {"step": 1e-4, "tmin": -math.inf}], ids=str
)
@pytest.mark.parametrize(
    "mode", ["additive", pytest.param("multiplicative", marks=pytest.mark.unemulated)]
)
def test_an_absurd_number_of_steps_gives_the_integral(device, mode, changes):
    scene = make_scene(3, (1, 2), size=0.8, density=1) | {"accumulation": mode, "tmin": 0.0}
    got = differentiate(march_volumes, moved(scene, device, torch.float32) | changes, ["templates"])
    assert_agree(got, differentiate(march, scene | {"step": 1e-4}, ["templates"]), 1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"templates": torch.ones(6, 2, 2, 2, 3)}, r"`templates` must have shape \[M, K, Dz"),
        ({"templates": torch.ones(6, 2, 0, 2, 4)}, "`templates` must have from 1 to"),
        ({"scales": torch.ones(5, 3)}, "K = 6 from `positions`"),
        ({"rotations": torch.ones(6, 3, 3).double()}, "`rotations` must be float32"),
        ({"tmax": torch.ones(4)}, r"`tmax` must broadcast to \[5, 9\]"),
        ({"directions": torch.ones(5, 9, 2)}, r"`directions` must be \[..., 3\]"),
        ({"accumulation": "over"}, "`accumulation` must be one of"),
        ({"fade_exponent": 0.5}, "`fade_exponent` must be finite and at least 1"),
        ({"additivity": 2}, "`additivity` must be from 0 to 1"),
    ],
)
def test_mistakes_are_named(device, changes, message):
    scene = moved(moved(make_scene(), "cpu", torch.float32) | changes, device)
    with pytest.raises(ArgumentError, match=message):
        march_volumes(**scene)


def test_sizes_past_the_limits_are_refused_before_anything_is_copied(device):
    scene = moved(make_scene(1, voxels=(1, 1, 1)), device)
    endless = {name: scene[name].expand(2**40, *scene[name].shape[1:]) for name in BOXES}
    with pytest.raises(ArgumentError, match=f"the limit is {2**30}"):
        march_volumes(**scene | endless)
    with pytest.raises(ArgumentError, match=r"from 1 to 2\^28 voxels"):
        march_volumes(**scene | {"templates": scene["templates"].expand(1, *[2**14] * 3, 4)})


def after(padding):
    """`march_volumes`, with that many broken boxes ahead of those that it is given."""

    def padded(**scene):
        for name in BOXES:
            unseen = scene[name].new_tensor(math.nan).expand(padding, *scene[name].shape[1:])
            scene[name] = torch.cat([unseen, scene[name]])
        return march_volumes(**scene)

    return padded


@pytest.mark.large
def test_boxes_after_2_to_the_24_others(device):
    scene = moved(make_scene(3, voxels=(1, 1, 1), size=0.7), device, torch.float32)
    assert_agree(differentiate(after(2**24), scene), differentiate(march_volumes, scene), 1e-5)


@pytest.mark.large
@pytest.mark.cuda
def test_262144_boxes_agree_with_the_cpu():
    scene = make_scene(262_144, (192, 192), (4, 4, 4), density=1, size=0.012) | {"step": 0.004}
    expected = differentiate(march_volumes, scene)
    assert expected["opacity"].max() > 0.5
    assert_agree(differentiate(march_volumes, moved(scene, "cuda")), expected, 1e-9)


@pytest.mark.large
@pytest.mark.cuda
def test_templates_past_2_to_the_32_elements():
    scene = moved(make_scene(2, voxels=(64, 64, 64), size=0.7), "cuda", torch.float32)
    expected = differentiate(march_volumes, scene)
    assert_agree(
        differentiate(after(2**32 // scene["templates"][0].numel()), scene), expected, 1e-5
    )
