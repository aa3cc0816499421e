import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import trimesh
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from backlit import ArgumentError
from backlit.fit import fit, run
from backlit.fit.checkpoint import read_checkpoint
from backlit.fit.gaussians import GaussiansTrainer
from backlit.fit.trainer import Effort
from backlit.io import FileError, read_capture, read_mesh, read_scene, write_scene
from sample_scenes import square, torus, write_capture

KINDS = ["mesh", "ellipsoids", "volumes"]
SMALL = {"device": "cpu", "steps": 12, "batch": 2, "max_primitives": 600}


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return write_capture(tmp_path_factory.mktemp("capture"), torus(), sizes=[(32, 32), (40, 30)])


def tensors(directory):
    return load_file(directory / "checkpoint.safetensors")


def test_a_sphere_becomes_a_torus(tmp_path, device):
    write_scene(tmp_path / "torus.glb", torus())
    metrics = fit(
        "mesh", tmp_path / "torus.glb", tmp_path, size=64, steps=200, batch=4, device=device
    )
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["psnr"] > 30
    # Carving by the masks alone, with vertices that never move, reaches 0.0031.
    assert metrics["surface_distance"] < 0.0018

    mesh = read_mesh(tmp_path / "scene.glb").welded()
    assert (len(mesh), mesh.is_textured) == (metrics["primitives"], True)
    assert trimesh.Trimesh(mesh.vertices, mesh.triangles, process=False).euler_number == 0
    assert len({path.stat().st_mode for path in tmp_path.iterdir() if path.is_file()}) == 1
    for name in ("preview.png", "loss.png"):
        assert len(Image.open(tmp_path / name).getcolors(2**24)) > 10


@pytest.mark.parametrize(
    ("options", "steps", "trained"),
    [({}, 3, {(16, 16), (18, 14)}), ({"steps": 2}, 2, None), ({"downscale": 1}, 3, None)],
)
def test_a_cpu_trains_briefly_on_small_photos_unless_told(
    tmp_path, capture, monkeypatch, options, steps, trained
):
    monkeypatch.setattr(GaussiansTrainer, "cpu_effort", Effort(3, pixels=256))
    loss, sizes, whole = GaussiansTrainer.loss, set(), {(32, 32), (40, 30)}

    def noting_sizes(self, batch):
        sizes.add((batch.camera.width, batch.camera.height))
        return loss(self, batch)

    def check_scored_size(fitting):
        assert fitting.compare(1)[0].photo.shape == (32, 32, 3)

    monkeypatch.setattr(GaussiansTrainer, "loss", noting_sizes)
    options = {"device": "cpu", "batch": 8, "watch": check_scored_size, **options}
    assert fit("gaussians", capture, tmp_path, **options)["steps"] == steps
    assert sizes == (trained or whole)
    fit("gaussians", capture, tmp_path, device="cpu", steps=5, resume=True)
    assert sizes == (trained or whole)


def test_a_flat_mesh_is_fitted_as_a_thin_one(tmp_path):
    write_scene(tmp_path / "square.glb", square())
    metrics = fit("mesh", tmp_path / "square.glb", tmp_path, size=48, steps=150, batch=2)
    assert metrics["surface_distance"] < 0.02


def test_a_mesh_from_photos_of_two_sizes(tmp_path, capture, device):
    metrics = fit("mesh", capture, tmp_path, steps=100, batch=2, max_primitives=500, device=device)
    assert metrics["psnr"] > 25
    assert metrics["primitives"] <= 500


@pytest.mark.parametrize("kind", KINDS)
def test_resuming_after_ctrl_c_ends_where_an_unbroken_fit_does(
    tmp_path, capture, kind, deterministic, monkeypatch
):
    monkeypatch.setattr(run, "_PROGRESS_SECONDS", 0)
    whole = fit(kind, capture, tmp_path / "whole", refine_poses=True, **SMALL)

    def interrupt(step, *_):
        if step == 4:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        fit(kind, capture, tmp_path / "broken", refine_poses=True, progress=interrupt, **SMALL)
    assert len(tensors(tmp_path / "broken")["losses"]) == 5
    assert not (tmp_path / "broken" / "metrics.json").exists()
    assert len(read_scene(tmp_path / "broken"))

    resumed = fit(kind, capture, tmp_path / "broken", resume=True, device="cpu")
    assert_close(tensors(tmp_path / "broken"), tensors(tmp_path / "whole"), rtol=0, atol=0)
    assert resumed["psnr"] == whole["psnr"]


@pytest.mark.slow
def test_resuming_after_a_kill_ends_where_an_unbroken_fit_does(tmp_path, capture):
    options = SMALL | {"steps": 40, "deterministic": True}
    code = f"""
from backlit.fit import fit, run
run._CHECKPOINT_SECONDS, run._CHECKPOINT_SHARE, run._PROGRESS_SECONDS = 0, 1, 0
progress = lambda step, *_: print(step, flush=True)
fit("mesh", {str(capture)!r}, {str(tmp_path / "killed")!r}, progress=progress, **{options})
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
        assert b"10\n" in process.stdout
        process.kill()
    assert len(tensors(tmp_path / "killed")["losses"]) >= 9
    fit("mesh", capture, tmp_path / "killed", resume=True, device="cpu")
    fit("mesh", capture, tmp_path / "whole", **options)
    assert_close(tensors(tmp_path / "killed"), tensors(tmp_path / "whole"), rtol=0, atol=0)


@pytest.mark.slow
def test_two_ranks_follow_one_process_with_the_same_batch(tmp_path):
    # Views of unlike sizes are drawn singly by one process too, so its sums have the same bits.
    # Views of one size are drawn together, and round differently; one step shows that they agree.
    sizes = [(16 + 4 * i, 32) for i in range(7)]  # They stay unlike when reduced four times.
    unlike = write_capture(tmp_path / "unlike", torus(), sizes, count=7)
    # Sub-pixel triangles would sample the atlas on its kinks, where rounding picks the slope.
    alike = write_capture(tmp_path / "alike", torus(), [(128, 128)], count=5)
    jobs = {
        f"{kind}-{folder.name}": {"kind": kind, "source": str(folder), **SMALL, "steps": steps}
        for kind in KINDS
        for folder, steps in ((unlike, 12), (alike, 1))
    }
    script = tmp_path / "ranks.py"
    script.write_text(f"""
from pathlib import Path
from backlit.fit import fit
for name, job in {jobs}.items():
    directory = Path({str(tmp_path / "two")!r}, name)
    fit(directory=directory, deterministic=True, **job)
    assert (directory / "metrics.json").exists(), "a rank returned before the fit was written"
""")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    # PyTorch splits a long sum between its threads, so the bits of a loss depend on their number.
    threads = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    subprocess.run([*torchrun, "--nproc-per-node=2", script], check=True, timeout=600, env=threads)

    for name, job in jobs.items():
        fit(directory=tmp_path / name, deterministic=True, **job)
        two, one = tensors(tmp_path / "two" / name), tensors(tmp_path / name)
        if name.endswith("unlike"):
            assert_close(two, one, rtol=0, atol=0)
        else:
            for key in ("losses", *(key for key in one if key.endswith(".mean"))):
                assert (two[key] - one[key]).norm() <= 1e-3 * one[key].norm() + 1e-9, key
    undensified = fit(directory=tmp_path / "start", **jobs["ellipsoids-unlike"] | {"steps": 1})
    assert len(read_scene(tmp_path / "two" / "ellipsoids-unlike")) > undensified["primitives"]


@pytest.mark.cuda
def test_a_group_of_one_sums_through_nccl(tmp_path, capture):
    options = SMALL | {"device": "cuda", "deterministic": True}
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    try:
        for kind in ("gaussians", *KINDS):
            fit(kind, capture, tmp_path / "group" / kind, **options)
            fit(kind, capture, tmp_path / "replayed" / kind, **SMALL | {"device": "cuda"})
    finally:
        torch.distributed.destroy_process_group()
    for kind in ("gaussians", *KINDS):
        fit(kind, capture, tmp_path / kind, **options)
        assert_close(tensors(tmp_path / "group" / kind), tensors(tmp_path / kind), rtol=0, atol=0)


def test_a_large_capture_gets_more_steps_of_fewer_views():
    effort = Effort(1000, batch=16)
    assert effort.scaled([512**2] * 32) == effort
    assert effort.scaled([1600 * 1200] * 300) == Effort(3000, batch=4)
    assert effort.scaled([4032 * 3024] * 3000) == Effort(4000, batch=1)


def test_small_views_get_more_steps_up_to_a_limit():
    effort = Effort(1000, small_view=300**2)
    assert [effort.scaled([side**2] * 9).steps for side in (400, 250, 50)] == [1000, 1400, 2200]


@pytest.mark.slow
def test_no_fit_spends_seconds_on_importing_pytorchs_compiler(tmp_path, capture, device):
    program = """import sys
from backlit.fit import fit
capture, folder, device = sys.argv[1:]
for kind in ("gaussians", "ellipsoids", "mesh", "volumes"):
    fit(kind, capture, f"{folder}/{kind}", steps=12, max_primitives=600, device=device)
print(sorted({"sympy", "torch._dynamo"} & sys.modules.keys()))"""
    command = [sys.executable, "-c", program, capture, tmp_path, str(device)]
    assert subprocess.check_output(command, text=True).strip() == "[]"


def test_refining_poses_corrects_a_camera(tmp_path, device):
    folder = write_capture(tmp_path / "capture", torus(), sizes=[(48, 48)])
    truth = read_capture(folder).frames[3].camera
    listing = json.loads((folder / "transforms.json").read_text())
    listing["frames"][3]["transform_matrix"][1][3] += 0.06
    (folder / "transforms.json").write_text(json.dumps(listing))
    fit("mesh", folder, tmp_path / "fit", steps=300, batch=2, refine_poses=True, device=device)

    def error(path):
        (camera,) = (each.camera for each in read_capture(path).frames if "03" in each.name)
        points = torus().vertices
        return (camera.project(points)[0] - truth.project(points)[0]).norm(dim=-1).mean()

    assert error(tmp_path / "fit" / "cameras.json") < 0.5 * error(folder)


def test_a_result_is_only_replaced_or_extended_on_request(tmp_path, capture):
    fit("mesh", capture, tmp_path, **SMALL)
    before = (tmp_path / "scene.glb").read_bytes()
    with pytest.raises(FileError, match="already holds a fit"):
        fit("mesh", capture, tmp_path, **SMALL)
    with pytest.raises(ArgumentError, match="began with `seed` 0"):
        fit("mesh", capture, tmp_path, resume=True, seed=1)
    with pytest.raises(FileError, match="other photos"):
        fit("mesh", write_capture(tmp_path / "other", torus(), count=9), tmp_path, resume=True)
    assert (tmp_path / "scene.glb").read_bytes() == before
    assert fit("mesh", capture, tmp_path, resume=True, steps=14)["steps"] == 14
    assert fit("mesh", capture, tmp_path, overwrite=True, **SMALL | {"steps": 1})["steps"] == 1


@pytest.mark.parametrize(
    ("kind", "name", "done"),
    [
        ("mesh", "checkpoint-1", 4),
        ("ellipsoids", "checkpoint-1-ellipsoids", 12),
        ("volumes", "checkpoint-1-volumes", 4),
        ("gaussians", "checkpoint-1-gaussians", 12),
    ],
)
def test_a_checkpoint_of_version_1_resumes(tmp_path, kind, name, done):
    # The file knows its photos, so they are drawn by coverage alone, which is exact.
    capture = write_capture(tmp_path / "capture", torus(), count=9, antialias=False)
    old = Path(__file__).with_name(f"{name}.safetensors")
    (tmp_path / "checkpoint.safetensors").write_bytes(old.read_bytes())
    fit(kind, capture, tmp_path, resume=True)
    if kind != "mesh":
        assert_close({key: tensors(tmp_path)[key] for key in load_file(old)}, load_file(old))
    assert fit(kind, capture, tmp_path, resume=True, steps=done + 2)["steps"] == done + 2
    assert_close(tensors(tmp_path)["losses"][:done], load_file(old)["losses"])


def test_a_fit_to_a_mesh_resumes_however_that_is_drawn_but_not_with_another(tmp_path, monkeypatch):
    source, mesh = tmp_path / "torus.glb", torus()
    write_scene(source, mesh)
    fit("mesh", source, tmp_path / "fit", size=16, **SMALL | {"steps": 1})
    monkeypatch.setattr("backlit.scene.Mesh.supersample", 1)
    assert fit("mesh", source, tmp_path / "fit", resume=True, steps=2, device="cpu")["steps"] == 2
    write_scene(source, replace(mesh, vertices=mesh.vertices * torch.tensor([1, 1.05, 1])))
    with pytest.raises(FileError, match="another mesh"):
        fit("mesh", source, tmp_path / "fit", resume=True, steps=3, device="cpu")


def test_a_foreign_checkpoint_is_refused(tmp_path):
    path = tmp_path / "checkpoint.safetensors"
    save_file({"a": torch.zeros(4)}, path, {"format": "backlit.checkpoint", "version": "2"})
    with pytest.raises(FileError, match="format version 2"):
        read_checkpoint(path, "cpu")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(FileError, match="truncated"):
        read_checkpoint(path, "cpu")
