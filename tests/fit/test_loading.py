"""From a capture on disk to the views of a fit: masks, odd photos, sizes and far coordinates."""

import json
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

from backlit import Camera, Material, render
from backlit.cli import main
from backlit.fit import fit
from backlit.fit.hull import bounding_cube, visual_hull
from backlit.fit.kinds import TRAINERS
from backlit.fit.loop import Loop
from backlit.fit.metrics import psnr, ssim
from backlit.fit.plan import Request
from backlit.fit.source import load
from backlit.fit.trainer import Settings
from backlit.io import (
    FileError,
    FileWarning,
    Frame,
    read_capture,
    read_image,
    read_scene,
    write_image,
)
from backlit.io.transforms import write_cameras
from sample_scenes import square, torus, write_capture

pytestmark = pytest.mark.filterwarnings("error::backlit.io.FileWarning")

SHIFT = 0.2
SMALL = {"steps": 8, "batch": 2, "max_primitives": 300}


@pytest.fixture
def cut_outs(tmp_path):
    """Of a ring that is off centre, so that no half turn leaves its outline as it is."""
    ring = torus()
    return write_capture(tmp_path / "capture", replace(ring, vertices=0.7 * ring.vertices + SHIFT))


@pytest.fixture
def room(tmp_path):
    """Photos without alpha, of a ring before a painted wall."""
    texture = torch.rand(16, 16, 3, generator=torch.Generator().manual_seed(0))
    uv = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    wall = square((0, 0, -1), 6, uv=uv, materials=[Material(texture=texture)])
    turns = torch.arange(12) * 2.4
    cameras = Camera.orbit(20 * turns.cos(), 20 * turns.sin(), 3.5, width=40, height=30)
    frames = []
    for i, picture in enumerate(render([torus(), wall], cameras, supersample=2).color):
        path = tmp_path / "capture" / "images" / f"{i:02}.png"
        write_image(path, picture.clamp(0, 1))
        frames.append(Frame(path.name, cameras[i], path))
    write_cameras(tmp_path / "capture" / "transforms.json", frames)
    return tmp_path / "capture"


def loaded(folder, device="cpu", **request):
    return load(folder, Request(torch.device(device), **request), None, None, lambda *_: None)


def photos(folder):
    return sorted((folder / "images").iterdir())


@contextmanager
def painting(path):
    pixels = np.array(Image.open(path).convert("RGBA"))
    yield pixels
    Image.fromarray(pixels).save(path)


@contextmanager
def editing(folder):
    top = json.loads((folder / "transforms.json").read_text())
    yield top["frames"]
    (folder / "transforms.json").write_text(json.dumps(top))


def save_mask(photo, used):
    (photo.parent.parent / "masks").mkdir(exist_ok=True)
    Image.fromarray(used).save(photo.parent.parent / "masks" / photo.name)


def move_alpha_to_files(folder, inverted=False):
    for path in photos(folder):
        with painting(path) as pixels:
            save_mask(path, (pixels[..., 3] > 127) ^ inverted)
            pixels[..., 3] = 255
    return folder


def add_passer_by(folder, color):
    for i, path in enumerate(photos(folder)):
        with painting(path) as pixels:
            used = np.ones(pixels.shape[:2], bool)
            used[8:, i * 7 % 26 :][:, :5] = False
            pixels[~used] = color
        save_mask(path, used)
    return folder


def ignored(dataset):
    return [view.name[-6:] for view in dataset.train if not view.weights().any()]


@pytest.mark.parametrize(
    ("kind", "source"),
    [(kind, "cut_outs") for kind in TRAINERS]
    + [(kind, "room") for kind, trainer in TRAINERS.items() if not trainer.needs_outline],
)
def test_what_is_ignored_reaches_neither_the_fit_nor_its_score(tmp_path, request, kind, source):
    folder, results = request.getfixturevalue(source), []
    for name, color in {"pink": (255, 0, 255, 255), "green": (0, 255, 0, 255)}.items():
        add_passer_by(folder, color)
        metrics = fit(kind, folder, tmp_path / name, device="cpu", deterministic=True, **SMALL)
        state = load_file(tmp_path / name / "checkpoint.safetensors")
        results.append((metrics["psnr"], metrics["ssim"], state))
    assert metrics["masks"] == "ignore"
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("kind", TRAINERS)
def test_an_ignored_pixel_has_no_gradient(cut_outs, kind, device):
    dataset = loaded(cut_outs, device)
    settings = Settings(8, 1, 0, torch.device(device), 300)
    trainer = TRAINERS[kind](dataset, settings)
    trainer.start(None)
    trainer.update = lambda step: None
    blind = [
        replace(view, mask=torch.zeros_like(view.image[..., 0]).bool()) for view in dataset.train
    ]
    losses = []
    for views in (blind, [replace(view, image=255 - view.image) for view in blind], dataset.train):
        trainer.views = views
        loop = Loop(trainer, dataset, settings)
        loop.advance()
        losses.append(float(loop.losses[0]))
    assert losses[0] == pytest.approx(losses[1], abs=1e-7)
    assert losses[2] > losses[0] + 1e-4


def test_scores_are_means_over_the_pixels_that_count(device):
    reference = torch.rand(1, 40, 60, 3, device=device) / 2
    image, mask = reference + 0.1, torch.ones(1, 40, 60, device=device)
    image[:, :, 30:], mask[:, :, 30:] = 1, 0
    assert float(psnr(image, reference, mask)) == pytest.approx(20, abs=1e-3)
    kept = float(ssim(image[:, :, :30], reference[:, :, :30]))
    assert float(ssim(image, reference, mask)) == pytest.approx(kept, abs=0.005)


@pytest.mark.parametrize(
    ("in_files", "asked", "meaning"),
    [
        (True, {}, "ignore"),
        (True, {"needs_outline": True}, "object"),
        (True, {"masks": "object"}, "object"),
        (True, {"masks": "none"}, "none"),
        (False, {}, "object"),
        (False, {"masks": "ignore"}, "ignore"),
        (False, {"masks": "none"}, "none"),
    ],
)
def test_what_masks_mean(cut_outs, device, in_files, asked, meaning):
    inside = read_image(photos(cut_outs)[1])[..., 3] > 0.5
    dataset = loaded(move_alpha_to_files(cut_outs) if in_files else cut_outs, device, **asked)
    view, everywhere = dataset.train[0], torch.ones_like(inside)
    assert (dataset.masks, dataset.masked) == (meaning, meaning == "object")
    assert torch.equal(view.weights().cpu() > 0, inside if meaning == "ignore" else everywhere)
    assert torch.equal(view.image[..., 3].cpu() > 127, inside if dataset.masked else everywhere)


def test_asking_for_masks_that_are_not_there_is_refused(room):
    with pytest.raises(FileError, match="no mask files and no alpha"):
        loaded(room, masks="object")


def test_alpha_in_one_photo_decides_nothing(tmp_path, room):
    with painting(photos(room)[1]) as pixels:
        pixels[0, 0, 3] = 254
    assert loaded(room).train[0].image[..., 3].min() == 255
    with painting(photos(room)[1]) as pixels:
        pixels[:10, :, 3] = 0
    with pytest.warns(FileWarning, match=r"alpha in only 1 photo.*01\.png"):
        dataset = loaded(room)
    assert (dataset.masked, int(dataset.train[0].weights().sum())) == (False, 20 * 40)
    for steps in (1, 2):
        with pytest.warns(FileWarning):
            metrics = fit(
                "gaussians", room, tmp_path / "fit", resume=True, **SMALL | {"steps": steps}
            )
    assert (metrics["masks"], metrics["steps"]) == ("none", 2)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda alpha: alpha[:, 16:].fill(0),
        lambda alpha: alpha.fill(0),
        lambda alpha: alpha.fill(255),
        lambda alpha: np.invert(alpha, out=alpha),
    ],
    ids=["half", "empty", "full", "inverted"],
)
def test_odd_outlines_are_outvoted_and_named(cut_outs, device, spoil):
    for index in (3, 10):
        with painting(photos(cut_outs)[index]) as pixels:
            spoil(pixels[..., 3])
    with pytest.warns(FileWarning, match=r"ignoring 2 photos .*03\.png, images/10\.png"):
        dataset = loaded(cut_outs, device)
    assert ignored(dataset) == ["03.png", "10.png"]
    others = [view for view in dataset.train if view.mask is None]
    cube = bounding_cube(others)
    assert_close(*(visual_hull(each, 16, cube).occupancy for each in (dataset.train, others)))


def test_a_photo_without_its_outline_or_that_is_cut_short_is_skipped(cut_outs):
    (move_alpha_to_files(cut_outs) / "masks" / "03.png").unlink()
    photos(cut_outs)[5].write_bytes(photos(cut_outs)[5].read_bytes()[:200])
    with pytest.warns(FileWarning, match=r"(none for images/03|05)\.png.*skipping") as caught:
        assert len(loaded(cut_outs, masks="object").train) == 12
    assert len(caught) == 2


def test_one_inverted_mask_of_a_passer_by_is_outvoted(room):
    path = add_passer_by(room, 255) / "masks" / "03.png"
    Image.fromarray(~np.array(Image.open(path))).save(path)
    with pytest.warns(FileWarning, match=r"ignoring 1 photo .*03\.png"):
        assert ignored(loaded(room)) == ["03.png"]


def test_one_inverted_outline_among_masks_to_ignore_is_outvoted(cut_outs):
    path = move_alpha_to_files(cut_outs) / "masks" / "03.png"
    Image.fromarray(~np.array(Image.open(path))).save(path)
    with pytest.warns(FileWarning, match=r"ignoring 1 photo .*03\.png"):
        assert ignored(loaded(cut_outs)) == ["03.png"]


def test_inverted_outlines_are_named_as_such(cut_outs):
    move_alpha_to_files(cut_outs, inverted=True)
    with pytest.raises(FileError, match="inverted"):
        loaded(cut_outs, needs_outline=True)
    with pytest.warns(FileWarning, match="inverted"):
        loaded(cut_outs)


def test_inverted_masks_of_a_passer_by_are_named_as_such(room):
    for path in (add_passer_by(room, 255) / "masks").iterdir():
        Image.fromarray(~np.array(Image.open(path))).save(path)
    with pytest.warns(FileWarning, match="inverted"):
        loaded(room)


@pytest.mark.parametrize("source", ["room", "cut_outs"])
def test_cameras_in_opencvs_axes_are_refused(request, source, device):
    folder = request.getfixturevalue(source)
    with editing(folder) as frames:
        for frame in frames:
            frame["transform_matrix"] = np.multiply(
                frame["transform_matrix"], [1, -1, -1, 1]
            ).tolist()
    with pytest.raises(FileError, match=r"cameras that look away.*OpenCV"):
        loaded(folder, device)


@pytest.mark.parametrize("source", ["room", "cut_outs"])
def test_a_half_turn_is_applied_only_if_the_cameras_expect_it(request, source, device):
    folder, exif = request.getfixturevalue(source), Image.Exif()
    expected = [view.image for view in loaded(folder, device).train]
    exif[0x0112] = 3
    for path in photos(folder):
        Image.open(path).save(path, exif=exif)
    assert_close([view.image for view in loaded(folder, device).train], expected)
    for path in photos(folder):
        Image.open(path).rotate(180).save(path, exif=exif)
    with pytest.warns(FileWarning, match="turning photos by their EXIF"):
        assert_close([view.image for view in loaded(folder, device).train], expected)


def test_large_photos_are_reduced_unless_a_size_is_asked_for(tmp_path):
    ramp = np.linspace(0, 255, 3840).round().astype(np.uint8)[None].repeat(48, 0)
    camera, path = Camera.orbit(0, 0, 3, width=3840, height=48), tmp_path / "a.jpg"
    Image.fromarray(ramp).save(path, quality=100)
    write_cameras(tmp_path / "transforms.json", [Frame("a", camera, path)])
    (view,) = loaded(tmp_path, train_all=True).train
    assert view.image.shape == (20, 1600, 4)
    assert_close(view.camera.intrinsics, camera.intrinsics * 1600 / 3840)
    assert_close(view.image[9, :, 0].float(), torch.linspace(0, 255, 1600), rtol=0, atol=1.5)
    assert loaded(tmp_path, train_all=True, downscale=1).train[0].image.shape == (48, 3840, 4)


@pytest.mark.cuda
@pytest.mark.parametrize("kind", TRAINERS)
def test_photos_on_the_host_give_the_same_fit(tmp_path, cut_outs, kind, monkeypatch):
    add_passer_by(cut_outs, 255)
    options = {"device": "cuda", "deterministic": True, **SMALL}
    on_device = fit(kind, cut_outs, tmp_path / "device", **options)
    monkeypatch.setattr("backlit.fit.plan._MOST_DEVICE_BYTES", 0)
    assert loaded(cut_outs, "cuda").train[0].image.is_pinned()
    assert fit(kind, cut_outs, tmp_path / "host", **options)["psnr"] == on_device["psnr"]


def test_the_plan_comes_first_and_every_photo_can_be_trained_on(tmp_path, cut_outs, capsys):
    words = ["fit", "ellipsoids", cut_outs, "-o", tmp_path / "fit", "--steps", 2, "--train-all"]
    with pytest.raises(SystemExit, match="0"):
        main([*map(str, words), "--device", "cpu", "--max-primitives", "100"])
    *plan, result = capsys.readouterr().out.splitlines()
    topics = dict(line.split(maxsplit=1) for line in plan)
    assert {*topics} >= {"device", "photos", "size", "masks", "memory", "steps"}
    assert topics["photos"] == "17 to train on, none held out"
    assert topics["masks"].startswith("object")
    assert "on photos it was trained on" in result


@pytest.mark.parametrize("kind", TRAINERS)
def test_a_far_capture_fits_as_well_and_its_results_go_back(tmp_path, cut_outs, kind):
    options = {"device": "cpu", "refine_poses": True, **SMALL}
    near, far = fit(kind, cut_outs, tmp_path / "near", **options), [5e5, 5.4e6, 30]
    with editing(cut_outs) as frames:
        for frame in frames:
            for row, shift in zip(frame["transform_matrix"], far, strict=False):
                row[3] += shift
    assert fit(kind, cut_outs, tmp_path / "far", **options)["psnr"] > near["psnr"] - 0.5
    assert fit(kind, cut_outs, tmp_path / "far", resume=True, steps=9, device="cpu")["steps"] == 9

    scene = read_scene(tmp_path / "far")
    middle = scene.bounds().mean(0).double().numpy() + scene.origin
    assert np.abs(middle - SHIFT - far).max() < 0.3
    refined = read_capture(tmp_path / "far" / "cameras.json", origin=tuple(far))
    assert all(frame.photo.is_file() for frame in refined.frames)
    assert float(refined.frames[0].camera.positions.norm()) == pytest.approx(3.5, abs=0.05)
