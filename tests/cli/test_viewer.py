"""The viewer, as a user meets it in a browser, and what its server refuses."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from io import BytesIO
from threading import Event, Thread
from urllib.parse import urlsplit

import numpy as np
import pytest
import torch
from PIL import Image

from backlit import Mesh
from backlit.cli.subject import Subject
from backlit.cli.viewer import FileSource, Session, serving
from backlit.io import write_scene
from backlit.io.framing import write_framing
from backlit.scene.framing import Framing
from backlit.scene.viewpoints import Viewpoint
from sample_scenes import ball, box, square, torus, write_capture

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
RED, GREEN, BLUE = np.eye(3, dtype=int).tolist()
VIEW = {"target": [0, 0, 0], "azimuth": 0, "elevation": 0, "distance": 4, "fov": 40}
FRAME = {"view": VIEW, "width": 30, "height": 20}
HOSTILE = "<img src=x onerror=alert(1)> &amp;"


@contextmanager
def viewing(path):
    """Yields the address of a viewer that works on a thread of its own."""
    session, done = Session(FileSource(path, CPU, None)), Event()

    def work():
        while not done.is_set():
            session.work(0.02)

    (worker := Thread(target=work)).start()
    try:
        with serving(session, "127.0.0.1", 0) as address:
            yield address
    finally:
        done.set()
        worker.join()


def ask(address, path, fields=None, **headers):
    connection = HTTPConnection(urlsplit(address).netloc)
    headers = {"Content-Type": "application/json"} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    connection.request("POST" if fields else "GET", path, fields and json.dumps(fields), headers)
    response = connection.getresponse()
    return response.status, response.read()


@pytest.fixture
def cards(tmp_path):
    """A fit's folder whose up is -x. A red card stands before a blue one, and a green one above."""
    upright = torch.tensor([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    parts = square((0, 0, 0.4), 0.3, RED), square((0, 0, -0.4), 0.3, BLUE)
    scene = Mesh.join([*parts, square((0, 0.5, 0), 0.1, GREEN)]).transformed(upright)
    up, center = torch.tensor([-1.0, 0, 0]).double(), torch.zeros(3).double()
    cameras = {
        name: Viewpoint((0, 0, 0), azimuth, 0, 3, 40).camera(up, 30, 20)
        for name, azimuth in {"front": 270, "left": 250, "right": 290, HOSTILE: 90}.items()
    }
    assert cameras["front"].positions[0, 2] == pytest.approx(3)
    cameras |= {f"front {i}": cameras["front"] for i in range(6)}
    path = tmp_path / HOSTILE / "scene.glb"
    write_scene(path, scene)
    write_framing(path, Framing(up, center, 1.0, cameras), scene.origin, path.parent, [])
    return path.parent


@pytest.fixture
def shown(page, cards):
    with viewing(cards) as address:
        page.goto(address)
        yield page
        page.goto("about:blank")


def where(pixels, color):
    """The mean (x, y) of the pixels of one colour, in shares of the picture, and their share."""
    pixels = np.asarray(pixels, int)[..., :3]
    lead = pixels @ color - 2 * (pixels * (1 - np.array(color))).max(-1)
    rows, columns = np.nonzero(lead > 50)
    if not len(rows):
        return None, None, 0
    return columns.mean() / lead.shape[1], rows.mean() / lead.shape[0], len(rows) / lead.size


def seen(page, color):
    """`where` on the screen, once the picture is at rest."""
    page.wait_for_selector("canvas[aria-busy=false]")
    return where(Image.open(BytesIO(page.screenshot())), color)


def drag(page, start, end, **button):
    page.mouse.move(*start)
    page.mouse.down(**button)
    page.mouse.move(*end, steps=2)
    page.mouse.up(**button)


def downloaded(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def test_it_opens_upright_and_the_mouse_orbits_pans_and_centres(shown):
    x, y, _ = seen(shown, RED)
    assert (x, y) == pytest.approx((0.5, 0.5), abs=0.01)
    assert seen(shown, GREEN)[:2] == pytest.approx((0.5, 0.27), abs=0.02)
    assert not seen(shown, BLUE)[2]
    drag(shown, (330, 400), (690, 400))
    assert seen(shown, BLUE)[0] == pytest.approx(0.5, abs=0.01)
    drag(shown, (400, 400), (520, 400), button="right")
    assert seen(shown, GREEN)[0] == pytest.approx(480 / 720, abs=0.01)
    with shown.expect_response("**/frame"):
        shown.mouse.dblclick(480, 130)
    assert seen(shown, GREEN)[:2] == pytest.approx((0.5, 0.5), abs=0.01)


def test_the_keys_fly(shown):
    def hold(key):
        """For 0.2 s by the page's clock, however busy this machine is."""
        shown.clock.pause_at(shown.evaluate("Date.now() / 1000") + 3600)
        shown.keyboard.down(key)
        shown.clock.run_for(200)
        shown.keyboard.up(key)
        shown.clock.resume()
        return seen(shown, RED)

    shown.clock.install()
    shown.click("summary")
    start = seen(shown, RED)
    nearer = hold("w")
    assert nearer[2] / start[2] == pytest.approx((2.6 / 2.4) ** 2, abs=0.03)
    assert hold("a")[0] > 0.52
    assert (higher := hold("e")[1]) > 0.52
    assert hold("ArrowDown")[1] < higher - 0.1
    shown.click("summary")
    with shown.expect_response("**/frame"):
        shown.click("#home")
    shown.click("summary")
    assert seen(shown, RED) == pytest.approx(start)


def test_fingers_orbit_and_pinch(shown):
    touch = shown.context.new_cdp_session(shown)

    def swipe(starts, ends):
        for kind, points in (("touchStart", starts), ("touchMove", ends), ("touchEnd", [])):
            points = [{"x": x, "y": 400, "id": i} for i, x in enumerate(points)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    before = seen(shown, GREEN)[2]
    swipe([450, 550], [425, 575])
    assert seen(shown, GREEN)[2] == pytest.approx(1.5**2 * before, rel=0.1)
    swipe([330], [690])
    assert (seen(shown, BLUE)[2] > 0.03, seen(shown, RED)[2]) == (True, 0)


def test_it_goes_to_a_photo_and_names_stay_text(shown):
    assert seen(shown, RED)[2]
    assert shown.inner_text("summary") == HOSTILE
    shown.select_option("#photo", label=HOSTILE)
    assert (seen(shown, BLUE)[2] > 0.02, seen(shown, RED)[2]) == (True, 0)

    # From behind, the cameras in front are in view, and a click goes to one.
    shown.check("#cameras")
    shown.locator("#frusta path", has_text="left").click()
    assert seen(shown, RED)[0] > 0.53
    assert shown.locator("img").count() == 0


def test_a_crop_is_shown_kept_and_obeyed(shown, cards):
    def drawn():
        return len(Subject.read(cards, CPU, None).cropped().scene)

    assert seen(shown, GREEN)[2]
    with shown.expect_response("**/crop"):
        shown.check("#crop")
    assert seen(shown, GREEN)[2]
    top = shown.locator("#box circle").nth(3)
    x, y = (float(top.get_attribute(name)) for name in ("cx", "cy"))
    assert (x, y) == pytest.approx((360, 104), abs=1)
    with shown.expect_response("**/crop"):
        drag(shown, (x, y), (x, y + 50))
    assert (seen(shown, GREEN)[2], drawn()) == (0, 4)
    assert float(top.get_attribute("cy")) == pytest.approx(y + 50, abs=3)

    shown.reload()
    assert (seen(shown, GREEN)[2], seen(shown, RED)[2] > 0.02) == (0, True)
    with shown.expect_response("**/crop"):
        shown.uncheck("#crop")
    assert (seen(shown, GREEN)[2] > 0, drawn()) == (True, 6)


def test_a_snapshot_is_the_picture_on_the_screen(shown):
    seen(shown, RED)
    drag(shown, (500, 300), (540, 330))
    snapshot = Image.open(downloaded(shown, "#snapshot"))
    assert (snapshot.format, snapshot.size) == ("PNG", (720, 480))
    assert where(snapshot, GREEN) == pytest.approx(seen(shown, GREEN), abs=0.005)


def test_key_frames_become_a_video(shown):
    av = pytest.importorskip("av")
    shown.click("#key")
    shown.select_option("#photo", label=HOSTILE)
    shown.click("#key")
    shown.fill("#seconds", "0.2")
    shown.select_option("#size", "640x360")
    with av.open(downloaded(shown, "#video")) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert np.shape(frames) == (6, 360, 640, 3)
    shares = [[where(frames[i], color)[2] > 0.01 for color in (RED, BLUE)] for i in (0, 2, -1)]
    assert shares == [[True, False], [True, True], [False, True]]


def test_a_fit_is_shown_live_and_its_crop_is_kept(page, tmp_path):
    capture = write_capture(tmp_path / "capture", box((0, 0, 0), 0.6, 9.0), count=9)
    options = "--view --port 0 --steps 100000 --max-primitives 200 --device cpu"
    command = [sys.executable, "-m", "backlit", "fit", "ellipsoids", capture, *options.split()]
    command += ["-o", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            page.goto(process.stdout.readline().split()[1])
            figures = page.get_by_text("of 100,000")
            first = figures.inner_text()
            page.get_by_text(first.splitlines()[1]).wait_for(state="detached")
            assert "ellipsoids" in first
            assert "loss" in figures.inner_text()
            # It starts faint, and gets its colour as it goes.
            assert any(seen(page, GREEN)[2] > 0.01 for _ in range(1000))
            with page.expect_response("**/crop"):
                page.check("#crop")
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 128 + signal.SIGTERM
    assert Subject.read(tmp_path / "out", CPU, None).framing.crop is not None


@pytest.mark.parametrize(
    ("name", "scene"),
    [
        ("a.glb", square((5, 0, 0), 1, GREEN)),
        ("a.ply", ball((5, 0, 0), 1.0, 9.0)),
        ("a.safetensors", box((5, 0, 0), 1.0, 9.0)),
    ],
)
def test_every_kind_is_framed_and_can_be_cropped_to_nothing(tmp_path, name, scene):
    write_scene(tmp_path / name, scene)
    with viewing(tmp_path / name) as address:
        layout = json.loads(ask(address, "/layout", FRAME)[1])
        request = FRAME | {"view": layout["opening"]}
        crop = {"axes": layout["axes"], "center": [0, 0, 0], "half_extents": [1, 1, 1]}
        whole, cropped = (ask(address, "/frame", request | each) for each in ({}, {"crop": crop}))
    assert where(Image.open(BytesIO(whole[1])), GREEN)[2] > 0.15
    assert where(Image.open(BytesIO(cropped[1])), GREEN)[2] == 0


def test_it_follows_a_fit_in_another_process(tmp_path):
    source = FileSource(tmp_path, CPU, None)
    assert (source.revision, "no fitted scene" in source.problem) == (0, True)
    for time, mesh in enumerate([square(), torus()]):
        write_scene(tmp_path / "scene.glb", mesh)
        os.utime(tmp_path / "scene.glb", (time, time))
        source.refresh()
        source.refresh()
        assert (source.revision, source.figures["primitives"]) == (time + 1, len(mesh))
    (tmp_path / "scene.glb").write_bytes(b"cut")
    source.refresh()
    assert ("scene.glb" in source.problem, len(source.subject().scene)) == (True, len(torus()))


def test_it_refuses_what_is_not_its_business(cards):
    with viewing(cards) as address:
        own = address.rstrip("/")
        assert ask(address, "/frame", FRAME, Origin=own)[0] == 200
        assert ask(address, "/", Sec_Fetch_Site="cross-site")[0] == 200
        for headers in (
            {"Host": "other.invalid"},
            {"Host": "localhost.other.invalid"},
            {"Origin": "http://other.invalid"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null", "Connection": "Upgrade", "Upgrade": "websocket"},
            {"Sec_Fetch_Site": "same-site"},
        ):
            assert ask(address, "/status", **headers)[0] == 403, headers
            assert ask(address, "/frame", FRAME, **headers)[0] == 403, headers
        assert ask(address, "/frame", FRAME, Content_Type="text/plain")[0] == 415
        for path in ("/scene.glb", "/../server.py", "//etc/passwd"):
            assert ask(address, path)[0] == 404
        for change in (
            {"width": 99999},
            {"show": "x"},
            {"up": [0, 0, 0]},
            {"crop": {"axes": 1}},
            {"view": VIEW | {"azimuth": float("inf")}},
            {"view": VIEW | {"distance": 0}},
        ):
            assert ask(address, "/frame", FRAME | change)[0] == 400, change
        assert ask(address, "/video", FRAME | {"keys": [VIEW] * 2, "seconds": 1e9})[0] == 400
