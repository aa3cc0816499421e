"""`backlit export`, and the page that it writes."""

import json
import re
import shutil
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from torch.testing import assert_close

from backlit import Camera, Ellipsoids, Gaussians, io, render
from backlit.cli import main
from backlit.fit.metrics import psnr
from backlit.io.framing import read_framing, write_crop, write_framing
from backlit.io.ply import read_ply
from backlit.scene.box import Box
from backlit.scene.framing import Framing
from sample_scenes import box, gaussians, torus

UP, CENTER = torch.tensor([0.6, 0, 0.8]).double(), torch.tensor([3.0, -2, 5]).double()


def fitted(path, scene):
    """Stores a scene as a fit would whose photos were taken from one side of a tilted world."""
    name = "means" if hasattr(scene, "means") else "vertices"
    scene = replace(scene, **{name: getattr(scene, name) + CENTER.float()})
    ring = Camera.orbit([50, 70, 90], 15, 5, CENTER.float(), UP.float(), width=48, height=48)
    framing = Framing(UP, CENTER, 2.0, {str(i): ring[i] for i in range(3)}, background=0.0)
    io.write_scene(path, scene)
    write_framing(Path(path), framing, scene.origin, Path(), [])
    return scene, framing


def level_view(scene, target, up, front):
    camera = Camera.look_at(target + 5 * front, target, up, width=48, height=48)
    return render(scene, camera._map(torch.Tensor.float)).color


@pytest.mark.parametrize(
    ("suffix", "degree", "least"),
    [
        (".ply", 3, 80),
        (".spz", 3, 38),
        (".sog", 3, 45),
        (".compressed.ply", 3, 38),
        (".splat", 0, 45),
    ],
)
def test_splats_are_upright_and_centred_with_their_harmonics_turned(run, suffix, degree, least):
    scene, framing = fitted("scene.ply", gaussians(degree=degree))
    code, out, err = run(f"export scene.ply -o out{suffix}")
    assert (code, err) == (0, "")
    assert out.startswith(f"Wrote {len(scene)} splats")
    _, down, front = torch.eye(3)
    after = level_view(io.read_scene(f"out{suffix}"), torch.zeros(3), -down, front)
    assert psnr(after, level_view(scene, CENTER, UP, framing.axes[2])) > least
    if suffix != ".ply":
        assert least < float(re.search(r"match the scene's to (\S+) dB", out)[1]) < 80


def test_what_a_format_leaves_out_is_listed(run):
    fitted("scene.ply", gaussians())
    code, out, err = run("export scene.ply -o out.splat")
    assert (code, err) == (0, "")
    assert "The format leaves out the harmonics above degree 0.\n" in out


def test_the_coordinates_of_the_capture_are_kept_on_request(run):
    scene, _ = fitted("scene.ply", gaussians(origin=(5e5, 4e6, 0.0)))
    assert run("export scene.ply -o out.ply --coordinates capture")[0] == 0
    assert_close(vars(io.read_scene("out.ply")), vars(scene))


@pytest.mark.parametrize("suffix", [".glb", ".obj", ".ply", ".stl"])
def test_a_mesh_has_y_up(run, suffix):
    scene, _ = fitted("scene.glb", torus())
    assert run(f"export scene.glb -o out{suffix}")[0] == 0
    heights = torch.tensor(trimesh.load_mesh(f"out{suffix}").triangles[..., 1])
    assert_close(heights, (scene.vertices[scene.triangles] - CENTER) @ UP, rtol=0, atol=1e-5)


def test_the_viewers_crop_box_is_obeyed(run):
    scene, _ = fitted("scene.ply", gaussians())
    half = Box(torch.eye(3).double(), CENTER + torch.tensor([9, 0, 0]), torch.full((3,), 9.0))
    write_crop(Path("scene.ply"), half, scene.origin)
    assert run("export scene.ply -o out.ply --coordinates capture")[0] == 0
    assert_close(io.read_scene("out.ply").means, scene.means[scene.means[:, 0] > CENTER[0]])
    write_crop(Path("scene.ply"), half._replace(center=CENTER + 99), scene.origin)
    assert "nothing inside its crop box" in run("export scene.ply -o empty.ply")[0]


def test_ellipsoids_are_refitted_while_their_photos_are_there(run):
    options = "--size 24 --steps 30 --max-primitives 300 --device cpu"
    assert run(f"fit ellipsoids cube.obj -o fit {options}")[0] == 0

    def scores(steps):
        _, out, _ = run(f"export fit -o out.ply --refit-steps {steps} --device cpu")
        return [float(each) for each in re.findall(r"([\d.]+) dB", out)]

    (ellipsoids, converted, cost), (_, refitted, _) = scores(0), scores(40)
    fit_score = json.loads(Path("fit/metrics.json").read_text())["psnr"]
    assert ellipsoids == pytest.approx(fit_score, abs=0.01)
    assert cost == pytest.approx(abs(ellipsoids - converted), abs=0.011)
    assert refitted > converted + 1
    assert isinstance(io.read_scene("out.ply"), Gaussians)

    shutil.move("cube.obj", "moved.obj")
    code, out, err = run("export fit -o out.spz --device cpu")
    assert code == 0
    assert "without a refit" in err
    assert "match the ellipsoids'" in out
    assert "held-out photos" in run("export fit -o out.spz --capture moved.obj --refit-steps 1")[1]


def test_ellipsoids_can_stay_ellipsoids_in_evers_layout(run):
    splats = gaussians()
    scene, _ = fitted("scene.ply", Ellipsoids(*list(vars(splats).values())[1:6]))
    assert run("export scene.ply -o out.ply --ever --coordinates capture")[0] == 0
    assert len(read_ply(Path("out.ply")).elements["vertex"]) == 62
    assert_close(vars(io.read_scene("out.ply")), vars(scene))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("scene.ply -o scene.ply", "one of this command's inputs"),
        ("cube.obj -o scene.ply", "is the scene of a fit"),
        ("scene.ply -o out.glb", "must end in one of .html"),
        ("scene.ply -o out.ply --ever", "cannot hold gaussians in EVER's layout"),
        ("cube.obj -o out.html", "must end in one of .glb"),
        ("cube.obj -o cube.obj", "one of this command's inputs"),
        ("box.safetensors -o out.ply", "cannot hold volumes"),
    ],
)
def test_what_cannot_be_done_is_refused_and_nothing_changes(run, line, cause):
    fitted("scene.ply", gaussians())
    io.write_scene("box.safetensors", box((0, 0, 0), 1.0, 2.0))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in run(f"export {line}")[0]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_obj_does_not_replace_the_library_of_its_source(run):
    Path("a.obj").write_text("mtllib b.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    Path("b.mtl").write_text(library := "newmtl m\nKd 1 0 0\n")
    assert "b.mtl: is one of this command's inputs" in run("export a.obj -o b.obj")[0]
    assert (Path("b.mtl").read_text(), Path("b.obj").exists()) == (library, False)


def screenshot(page):
    page.evaluate("document.querySelector('p').hidden = true")
    page.wait_for_selector("canvas[aria-busy=false]")
    return torch.tensor(np.array(Image.open(BytesIO(page.screenshot())).convert("RGB")))[None] / 255


@pytest.mark.parametrize("antialiased", [False, True])
def test_the_page_draws_as_backlit_does_with_the_network_off(run, page, antialiased):
    splats = gaussians(antialiased=antialiased)
    splats.scales[::2, :2] = 2e-3  # Needles, which antialiasing fades.
    scene, _ = fitted("scene.ply", splats)
    path = Path("-a <script>alert(1)<$x> & é.html").resolve()
    with pytest.raises(SystemExit, match="0"):
        main(["export", "scene.ply", "-o", str(path)])
    requests = []
    page.context.set_offline(True)
    page.on("request", lambda request: requests.append(request.url.partition(":")[0]))
    page.goto(path.as_uri())
    assert page.title() == path.stem

    framing = read_framing(Path("scene.ply"), scene)
    opening = framing.opening()

    def likeness(viewpoint):
        expected = render(scene, viewpoint.camera(framing.up, 720, 480)).color.clamp(0, 1)
        return psnr(screenshot(page), expected)

    assert likeness(opening) > 36
    page.mouse.move(500, 200)
    page.mouse.down()
    page.mouse.move(180, 240)
    page.mouse.up()
    page.mouse.wheel(0, 200)
    moved = opening._replace(
        azimuth=opening.azimuth + np.degrees(2),
        elevation=opening.elevation + np.degrees(0.25),
        distance=opening.distance * np.exp(0.2),
    )
    page.wait_for_timeout(100)  # The wheel's event comes with the next frame.
    assert likeness(moved) > 36 > likeness(opening) + 10
    page.keyboard.press("w", delay=500)
    assert likeness(moved) < 30
    page.mouse.dblclick(9, 9)
    assert likeness(opening) > 36
    assert set(requests) <= {"file", "blob", "data"}
