"""Crowds, voids, bad numbers and absurd steps."""

import math

import pytest
import torch

from backlit import ArgumentError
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


@pytest.mark.parametrize("image", [(1, 1), (7, 13), (1, 300), (17, 2)])
def test_awkward_image_sizes(device, image):
    scene = make_scene(image=image, size=0.9)
    assert_agree(
        differentiate(march_volumes, moved(scene, device)), differentiate(march, scene), 1e-10
    )


@pytest.mark.parametrize("case", ["no boxes", "no rays", "behind", "empty range"])
def test_nothing_in_view_gives_zeros(device, case):
    scene = make_scene(0 if case == "no boxes" else 4, (0, 3) if case == "no rays" else (5, 9))
    if case == "behind":
        scene["positions"][:, 2] -= 5
    if case == "empty range":
        scene["tmax"] = scene["tmin"] - 1
    results = differentiate(march_volumes, moved(scene, device, torch.float32))
    assert results["color"].shape == scene["directions"].shape
    assert not any(result.any() for result in results.values())


def test_strided_inputs_and_gradients(device):
    scene = moved(make_scene(warp=(2, 2, 2)), device)

    def strided(step, **tensors):
        views = {k: torch.stack([v, v], -1)[..., 1] for k, v in tensors.items()}
        return [each.mT.contiguous().mT for each in march_volumes(**views, step=step)]

    assert_agree(differentiate(strided, scene), differentiate(march_volumes, scene), 1e-12)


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


def test_second_derivatives_raise(device):
    scene = moved(make_scene(), device)
    scales = scene["scales"].requires_grad_()
    (gradient,) = torch.autograd.grad(march_volumes(**scene).color.sum(), scales, create_graph=True)
    with pytest.raises(NotImplementedError, match="march_volumes"):
        gradient.sum().backward()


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
    padding = 2**32 // scene["templates"][0].numel()

    def padded(**scene):
        for name in BOXES:
            unseen = torch.full_like(scene[name][:1], math.nan).expand(
                padding, *scene[name].shape[1:]
            )
            scene[name] = torch.cat([unseen, scene[name]])
        return march_volumes(**scene)

    assert_agree(differentiate(padded, scene), expected, 1e-5)
