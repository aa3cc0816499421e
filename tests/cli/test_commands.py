import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import backlit
from backlit.io import write_scene
from sample_scenes import CUBE_OBJ, ball, box, square, torus, write_capture


def pixels(path):
    return np.array(Image.open(path)).astype(int)


def test_info_names_the_version_and_back_ends(run):
    facts = json.loads(run("info --json")[1])
    assert (facts["version"], facts["backends"][0]) == (backlit.__version__, "cpu")


def test_info_counts_and_warns_apart(run, tmp_path):
    (tmp_path / "cube.obj").write_text(f"mtllib gone.mtl\n{CUBE_OBJ}")
    code, out, err = run("info cube.obj --json")
    assert json.loads(out).items() >= {"kind": "mesh", "triangles": 12, "vertices": 8}.items()
    assert (code, err) == (0, "warning: cube.obj: gone.mtl is missing; using white\n")
    assert "triangles  12" in run("info cube.obj")[1]


def test_a_bad_file_ends_the_process_with_one_line(tmp_path):
    (tmp_path / "é t.obj").write_text("v 0 0")
    command = [sys.executable, "-m", "backlit", "render", "é t.obj", "-o", "a.png"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (
        1,
        "error: é t.obj: line 1: a vertex has 2 numbers\n",
    )


@pytest.mark.parametrize(
    ("name", "scene"),
    [
        ("a.glb", torus()),
        ("a.ply", ball((9, 0, 0), 0.1, 99.0)),
        ("a.safetensors", box((9, 0, 0), 5.0, 9.0)),
    ],
)
def test_render_frames_every_kind_of_scene(run, device, name, scene):
    write_scene(name, scene)
    assert run(f"render {name} -o out/a.png --size 60x80 --device {device}")[0] == 0
    alpha = pixels("out/a.png")[..., 3]
    assert alpha.shape == (80, 60)
    assert (alpha > 128).any(0).mean() > 0.5
    assert not alpha[[0, -1]].any()


def test_render_writes_depth_and_normals(run):
    straight = "render cube.obj --size 33 --azimuth 0 --elevation 0"
    run(f"{straight} --show depth -o depth.npy")
    distance = 3**0.5 / np.sin(np.radians(20))
    assert np.load("depth.npy")[[0, 16], 16] == pytest.approx([0, distance - 1])
    run(f"{straight} --show normals --background #102030 -o normals.png")
    assert pixels("normals.png")[[0, 16], 16].tolist() == [[16, 32, 48], [128, 128, 255]]


def test_render_keeps_a_suffix_in_capitals(run):
    assert run("render cube.obj --size 4 -o A.NPY")[0] == 0
    assert np.load("A.NPY").shape == (4, 4, 3)


@pytest.mark.parametrize("scale", [1e-15, 1e12])
def test_render_refuses_a_scene_that_float32_would_garble(run, scale):
    write_scene("a.glb", square((0, 0, 0), scale))
    assert "a.glb: cannot be drawn in float32" in run("render a.glb -o a.png")[0]


def test_render_draws_a_far_scene_like_a_centred_one(run):
    for name, shift in {"near": 0, "far": 1e7}.items():
        write_scene(f"{name}.glb", square((shift, 0, 0), 1))
        assert run(f"render {name}.glb --size 32 -o {name}.npy")[0] == 0
    assert np.load("near.npy").std() > 0.01
    np.testing.assert_allclose(np.load("far.npy"), np.load("near.npy"), atol=1e-4)


def test_running_out_of_memory_gets_one_line(run, monkeypatch):
    monkeypatch.setattr("backlit.cli.subject.render", lambda *_, **__: torch.empty(2**60))
    message = run("render cube.obj -o a.png")[0]
    assert message.startswith("error: ")
    assert "memory" in message


def test_render_turns_the_table(run, tmp_path):
    run("render cube.obj --size 16 --turntable 3 -o frames")
    run("render cube.obj --size 16 --turntable 3 -o turn.gif")
    assert len({path.read_bytes() for path in (tmp_path / "frames").iterdir()}) == 3
    assert Image.open("turn.gif").n_frames == 3


@pytest.mark.parametrize("suffix", ["mp4", "webm"])
def test_render_writes_a_video_with_the_colours_of_its_pictures(run, suffix):
    av = pytest.importorskip("av")
    for output in (f"a:b.{suffix}", "frames.v2/"):
        line = f"render cube.obj --size 63x48 --turntable 4 --background #c02040 -o {output}"
        assert run(line)[0] == 0
    with av.open(f"./a:b.{suffix}") as video:
        frames = [each.to_ndarray(format="rgb24") for each in video.decode(video=0)]
    assert np.shape(frames) == (4, 48, 64, 3)
    for index, frame in enumerate(frames):
        picture = pixels(f"frames.v2/{index:04}.png")
        assert np.abs(frame[:, :63] - picture).mean() < 8
        assert np.abs(frame[0, 0] - picture[0, 0]).max() <= 4


@pytest.mark.parametrize(
    "line",
    [
        "render cube.obj --cameras photos -o photos/images",
        "render cube.obj --cameras photos -o link",
        "render painted.obj -o photos/images/03.png",
        "render out -o photos/images/03.png",
        "render out --cameras out -o photos/images",
    ],
)
def test_render_never_replaces_what_its_inputs_name(run, tmp_path, line):
    images = write_capture(tmp_path / "photos", torus(), [(16, 16)], count=4) / "images"
    (tmp_path / "link").symlink_to(images)
    (tmp_path / "painted.mtl").write_text("newmtl a\nmap_Kd photos/images/03.png\n")
    triangle = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1\n"
    (tmp_path / "painted.obj").write_text(f"mtllib painted.mtl\nusemtl a\n{triangle}")
    if " out " in line:
        assert run("fit ellipsoids photos -o out --steps 1 --max-primitives 50")[0] == 0
    before = {path: path.read_bytes() for path in images.iterdir()}
    assert "is one of this command's inputs" in run(line)[0]
    assert {path: path.read_bytes() for path in images.iterdir()} == before


def test_a_gltf_model_is_lit_unless_it_says_that_it_is_not(run):
    spreads = {}
    for name, fields in {"rough": {}, "metal": {"metallic": 1.0, "roughness": 0.1}}.items():
        for unlit in (False, True):
            material = backlit.Material(
                color=torch.full((3,), 0.5), srgb=True, unlit=unlit, **fields
            )
            write_scene(
                "a.glb", backlit.Mesh(torus().vertices, torus().triangles, materials=(material,))
            )
            assert run("render a.glb --size 64 -o a.png")[0] == 0
            picture = pixels("a.png")
            spreads[name, unlit] = picture[picture[..., 3] == 255][:, 0].std()
    assert spreads["rough", True] == spreads["metal", True] == 0
    assert spreads["metal", False] > spreads["rough", False] > 3


def test_fit_then_render_from_the_cameras_gives_the_photos(run, tmp_path, device):
    write_capture(tmp_path / "photos", torus())
    code, out, err = run(f"fit mesh photos -o out --steps 60 --batch 2 --device {device} --seed 3")
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (code, f"{metrics['psnr']:.2f} dB" in out) == (0, True)
    psnr, count = re.search(r"step 60/60  (.+) dB in one view, (.+) primitives", err).groups()
    assert float(psnr) == pytest.approx(metrics["psnr"], abs=3)
    assert count == f"{metrics['primitives']:,}"
    run("render out --cameras photos -o views")
    run("render out --cameras out -o own")
    assert np.array_equal(pixels("own/05.png"), pixels("views/05.png"))
    for name in ("00.png", "16.png"):
        ours, photo = (pixels(f"{folder}/{name}") for folder in ("views", "photos/images"))
        assert (
            np.abs(ours[..., :3] * ours[..., 3:] - photo[..., :3] * photo[..., 3:]).mean() < 8 * 255
        )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("info gone.obj", "gone.obj: No such file"),
        ("info .", "holds no fitted scene"),
        ("render cube.obj -o a.xyz", "a.xyz: must end in"),
        ("render cube.obj -o a.avi --turntable 2", "a.avi: must end in"),
        ("render cube.obj -o .", "must end in"),
        ("fit cubes cube.obj -o out", "`kind` must be one of"),
        ("render cube.obj -o a.png --device tpu", "must be cpu, cuda"),
        ("render cube.obj -o a.png --background plaid", "plaid"),
        ("fit mesh cube.obj -o out --steps 0", "`steps` must be at least 1"),
        ("fit mesh cube.obj -o cube.obj --size 16", "cube.obj: File exists"),
        ("render cube.obj -o out --cameras cube.obj", "cube.obj: neither is nor holds"),
        ("view gone.obj", "gone.obj: No such file"),
    ],
)
def test_mistakes_get_one_line(run, line, cause):
    message = run(line)[0]
    assert message.startswith("error: ")
    assert cause in message
    assert "\n" not in message
