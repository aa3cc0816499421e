"""What a fit may and may not do to the files in its folder."""

import json
import resource
import shutil
import signal

import pytest
import torch
from PIL import Image, ImageOps

from backlit import ArgumentError, Ellipsoids
from backlit.fit import fit, ranks
from backlit.fit.checkpoint import read_checkpoint
from backlit.io import FileError, FileWarning, read_scene, write_scene
from sample_scenes import square, torus, write_capture

TINY = {"device": "cpu", "steps": 2, "batch": 1, "max_primitives": 200}
RESULTS = ["checkpoint.safetensors", "loss.png", "metrics.json", "preview.png"]


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write_capture(tmp_path_factory.mktemp("capture"), torus(), sizes=[(24, 24)], count=9)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, capture):
    folder = tmp_path_factory.mktemp("finished")
    fit("mesh", capture, folder, refine_poses=True, **TINY)
    return folder


@pytest.fixture
def out(tmp_path, finished):
    """A copy of a finished fit of a mesh, with refined cameras."""
    return shutil.copytree(finished, tmp_path / "out")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def names(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


@pytest.mark.parametrize("how", [{}, {"overwrite": True}])
@pytest.mark.parametrize("name", [*RESULTS, "cameras.json", "scene.glb"])
def test_a_file_of_the_users_is_never_replaced(tmp_path, capture, name, how):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileError, match=f"{name}: was not written by a fit"):
        fit("mesh", capture, tmp_path, refine_poses=True, **TINY, **how)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


@pytest.mark.parametrize("how", ["resume", "overwrite"])
def test_a_scene_that_the_user_has_edited_is_never_replaced(out, capture, how):
    write_scene(out / "scene.glb", square())
    before = contents(out)
    with pytest.raises(FileError, match=r"scene\.glb: has changed since"):
        fit("mesh", capture, out, **TINY, **{how: True})
    assert contents(out) == before


def test_the_source_is_never_replaced_nor_removed(out):
    before = (out / "scene.glb").read_bytes()
    with pytest.raises(FileError, match=r"scene\.glb: is one of this command's inputs"):
        fit("mesh", out / "scene.glb", out, overwrite=True, size=16, **TINY)
    fit("ellipsoids", out / "scene.glb", out, overwrite=True, size=16, **TINY)
    assert (out / "scene.glb").read_bytes() == before
    (out / "scene.glb").touch()
    assert isinstance(read_scene(out), Ellipsoids)


@pytest.mark.parametrize("has_manifest", [True, False])
def test_overwriting_leaves_nothing_of_the_old_fit_and_all_else(out, capture, has_manifest):
    if not has_manifest:
        (out / ".backlit-manifest.json").unlink()
    (out / "notes.txt").write_text("mine")
    (out / "scene.glb.crop.json").write_text("{}")
    fit("ellipsoids", capture, out, overwrite=True, **TINY)
    assert names(out) == sorted([*RESULTS, "notes.txt", "scene.ply", "scene.ply.framing.json"])


def test_a_manifest_cannot_have_files_outside_its_folder_removed(out, capture):
    outside = out.parent / "checkpoint.safetensors"
    outside.write_text("mine")
    manifest = json.loads((out / ".backlit-manifest.json").read_text())
    manifest["crc32"] |= {f"../{outside.name}": ["*"], str(outside): ["*"]}
    (out / ".backlit-manifest.json").write_text(json.dumps(manifest))
    fit("mesh", capture, out, overwrite=True, **TINY)
    assert outside.read_text() == "mine"


def test_an_overwrite_that_cannot_start_leaves_the_old_fit(out, capture):
    before = contents(out)
    with pytest.raises(ArgumentError, match="too few"):
        fit("mesh", capture, out, overwrite=True, **TINY | {"max_primitives": 1})
    assert contents(out) == before


def test_a_second_fit_in_one_folder_is_refused(tmp_path, capture):
    refusals = []

    def meanwhile(*_):
        with pytest.raises(FileError, match="is in use") as refusal:
            fit("mesh", capture, tmp_path, overwrite=True, **TINY | {"steps": 5})
        refusals.append(refusal)

    assert fit("mesh", capture, tmp_path, progress=meanwhile, **TINY)["steps"] == 2
    assert len(refusals) == 2


@pytest.mark.parametrize("how", ["resume", "overwrite"])
def test_a_full_disk_leaves_the_last_fit_whole(out, capture, how):
    before, limits = contents(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(FileError) as refusal:
            fit("mesh", capture, out, **TINY | {"steps": 3, how: True})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert str(refusal.value).startswith(f"{out / 'scene.glb'}: cannot be written")
    assert contents(out) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_end_is_obeyed_once_the_fit_is_saved(tmp_path, capture, number):
    def send_twice(*_):
        signal.raise_signal(number)
        signal.raise_signal(number)

    before = signal.signal(number, signal.SIG_DFL)
    try:
        with pytest.raises(SystemExit) as stop:
            fit("mesh", capture, tmp_path, progress=send_twice, **TINY | {"steps": 50})
    finally:
        signal.signal(number, before)
    assert stop.value.code == 128 + number
    assert read_checkpoint(tmp_path / "checkpoint.safetensors", "cpu").step == 2


def test_resuming_nothing_is_said(tmp_path, capture):
    with pytest.warns(FileWarning, match="no checkpoint to resume"):
        assert fit("mesh", capture, tmp_path, resume=True, **TINY)["steps"] == 2


def shift_a_camera(folder, listing):
    listing["frames"][3]["transform_matrix"][0][3] += 0.01


def widen_the_lens(folder, listing):
    listing["camera_angle_y"] *= 1.01


def mirror_a_photo(folder, listing):
    ImageOps.mirror(Image.open(folder / "images/03.png")).save(folder / "images/03.png")


@pytest.mark.parametrize(
    ("change", "cause"),
    [(shift_a_camera, "poses: .*03"), (widen_the_lens, "lenses"), (mirror_a_photo, "photos.*03")],
)
def test_resuming_refuses_a_changed_capture_but_not_a_moved_one(out, capture, change, cause):
    moved = shutil.copytree(capture, out.parent / "moved")
    assert fit("mesh", moved, out, resume=True, steps=3, device="cpu")["steps"] == 3
    listing, before = json.loads((moved / "transforms.json").read_text()), contents(out)
    change(moved, listing)
    (moved / "transforms.json").write_text(json.dumps(listing))
    with pytest.raises(FileError, match=cause):
        fit("mesh", moved, out, resume=True, steps=4, device="cpu")
    assert contents(out) == before


@pytest.mark.parametrize("variables", [{"WORLD_SIZE": "4"}, {"WORLD_SIZE": "", "RANK": "3"}])
def test_a_job_scripts_variables_alone_make_no_group(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (ranks.join(torch.device("cpu")).type, ranks.count(), ranks.rank()) == ("cpu", 1, 0)


def test_without_a_manifest_the_users_pictures_are_still_told_apart(out, capture):
    (out / ".backlit-manifest.json").unlink()
    shutil.copy(capture / "images/00.png", out / "preview.png")
    with pytest.raises(FileError, match=r"preview\.png: was not written by a fit"):
        fit("mesh", capture, out, overwrite=True, **TINY)
