import json
import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from io import BytesIO

import pytest
from PIL import Image

from backlit import Mesh
from backlit.cli.viewer import Viewer
from backlit.io import write_scene
from sample_scenes import square, torus


@pytest.fixture
def viewer(tmp_path):
    """A viewer of a fit's folder that has no scene yet."""
    with Viewer(("127.0.0.1", 0), tmp_path, "y", None, None) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def get(viewer, address, **headers):
    connection = HTTPConnection(*viewer.server_address)
    connection.request("GET", address, headers=headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_it_follows_a_running_fit(viewer, tmp_path):
    assert "no fitted scene" in json.loads(get(viewer, "/status")[1])["problem"]
    for time, mesh in enumerate([square(), torus()]):
        write_scene(tmp_path / "scene.glb", mesh)
        os.utime(tmp_path / "scene.glb", (time, time))
        assert json.loads(get(viewer, "/status")[1])["primitives"] == len(mesh)
    assert Image.open(BytesIO(get(viewer, "/frame?width=30&height=20")[1])).size == (30, 20)


def test_it_refuses_what_is_not_its_business(viewer, tmp_path):
    write_scene(tmp_path / "scene.glb", square())
    assert get(viewer, "/status")[0] == 200
    assert get(viewer, "/status", Host="other.invalid")[0] == 403
    assert get(viewer, "/scene.glb")[0] == 404
    for query in ("width=99999", "zoom=nan", "azimuth=inf", "show=x"):
        assert get(viewer, f"/frame?{query}")[0] == 400


@contextmanager
def browser(profile):
    """Yields a function that sends DevTools commands to a page of headless Chromium."""
    flags = "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking"
    flags += (
        " --disable-component-update --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'"
    )
    # Chromium reads commands from descriptor 3 and answers on 4.
    line = f'exec chromium {flags} --user-data-dir="$0" --remote-debugging-pipe 3<&0 4>&1 >&2'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["sh", "-c", line, profile], **pipes) as process:
        session = {}

        def send(method, **params):
            message = {"id": 1, "method": method, "params": params, **session}
            process.stdin.write(json.dumps(message).encode() + b"\0")
            process.stdin.flush()
            reply = {}
            while "id" not in reply:
                reply = json.loads(bytes(iter(lambda: process.stdout.read(1)[0], 0)))
            return reply["result"]

        try:
            page = send("Target.createTarget", url="about:blank")
            session |= send("Target.attachToTarget", flatten=True, **page)
            yield send
        finally:
            process.terminate()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_dragging_in_a_browser_shows_the_far_side(viewer, tmp_path):
    red, blue = square((0, 0, 0.1), 1, (1, 0, 0)), square((0, 0, -0.1), 1, (0, 0, 1))
    write_scene(tmp_path / "scene.glb", Mesh.join([red, blue]))

    with browser(tmp_path / "profile") as send:

        def evaluate(expression):
            return send("Runtime.evaluate", expression=expression, awaitPromise=True)["result"][
                "value"
            ]

        def middle_turns(channel):
            return evaluate(f"""new Promise(resolve => {{
                setTimeout(resolve, 60000, false);
                setInterval(() => {{
                    const canvas = document.querySelector("canvas");
                    const [x, y] = [canvas.width / 2, canvas.height / 2];
                    const {{ data }} = canvas.getContext("2d").getImageData(x, y, 1, 1);
                    if (data[{channel}] > 70 && data[{2 - channel}] < 20) resolve(true);
                }}, 20);
            }})""")

        send("Page.navigate", url=f"http://127.0.0.1:{viewer.server_port}/")
        assert middle_turns(0)
        half_turn = 0.75 * evaluate("innerHeight")
        for event, x in [
            ("mousePressed", 0),
            ("mouseMoved", half_turn),
            ("mouseReleased", half_turn),
        ]:
            send("Input.dispatchMouseEvent", type=event, x=20 + x, y=100, button="left", buttons=1)
        assert middle_turns(2)
        assert evaluate("document.getElementById('caption').textContent") == "4 primitives"
