"""The viewer's web server. It has three addresses, and none takes the name of a file.

/         the page
/status   what is shown, as JSON; its `revision` changes when the scene does
/frame    a picture, for the camera in the query
"""

import json
import math
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from io import BytesIO
from ipaddress import ip_address
from pathlib import Path
from typing import Any, get_args
from urllib.parse import parse_qsl, urlsplit

import torch

from backlit.cli.options import Show, up_vector
from backlit.cli.subject import Subject
from backlit.io import FileError
from backlit.io.ellipsoids import PlyConvention
from backlit.io.formats import is_capture, scene_file
from backlit.io.images import encode
from backlit.scene.defaults import default_device

_BACKGROUND = (0.13, 0.14, 0.16)
_CHOICES = {"show": get_args(Show), "up": ("x", "y", "z", "-x", "-y", "-z")}
# The default, least and greatest value of each number in a query. Shifts are in radii of the scene.
_NUMBERS = {
    "width": (512, 1, 4096),
    "height": (512, 1, 4096),
    "azimuth": (30, -math.inf, math.inf),
    "elevation": (20, -90, 90),
    "zoom": (1, 1e-2, 1e2),
    "right": (0, -1e3, 1e3),
    "down": (0, -1e3, 1e3),
}


class Viewer(ThreadingHTTPServer):
    def __init__(
        self,
        address: tuple[str, int],
        path: Path,
        up: str | None,
        device: str | None,
        convention: PlyConvention | None,
    ) -> None:
        self._path, self._up, self._device, self._convention = path, up or "y", device, convention
        self._subject: Subject | None = None
        self._revision, self._problem = "", ""
        self._lock = threading.Lock()
        self.status()
        # Only a folder may lack its scene for now: a fit writes one at each checkpoint.
        if self._subject is None and (not path.is_dir() or is_capture(path)):
            self._reload()
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            cause = f"cannot listen on {address[0]}:{address[1]}: {error.strerror}"
            raise OSError(f"{cause}; choose another --host or --port") from error

    def status(self) -> dict[str, Any]:
        with self._lock:
            try:
                self._reload()
                self._problem = ""
            except FileError as error:
                self._problem = str(error)
            return {
                "name": self._path.name,
                "up": self._up,
                "revision": self._revision,
                "primitives": len(self._subject.scene) if self._subject else 0,
                "problem": self._problem,
            }

    def frame(self, query: dict[str, str]) -> bytes:
        numbers = {name: float(query.get(name, limits[0])) for name, limits in _NUMBERS.items()}
        for name, (_, least, greatest) in _NUMBERS.items():
            if not (math.isfinite(numbers[name]) and least <= numbers[name] <= greatest):
                raise ValueError(f"`{name}` must be from {least} to {greatest}")
        show, up = query.get("show", "color"), query.get("up", self._up)
        if show not in _CHOICES["show"] or up not in _CHOICES["up"]:
            raise ValueError(f"the choices are {_CHOICES}")

        with self._lock:
            if (subject := self._subject) is None:
                raise ValueError(self._problem)
            size = int(numbers["width"]), int(numbers["height"])
            framing = subject.upright(up_vector(up)).framing
            (view,) = framing.turntable(
                1, size[0] / size[1], numbers["azimuth"], numbers["elevation"]
            )
            camera = view.camera(framing.up, *size)
            closer = view.distance * (1 / numbers["zoom"] - 1)
            shift = [numbers["right"] * framing.radius, numbers["down"] * framing.radius, closer]
            translation = torch.tensor([shift])
            camera = camera.moved(torch.zeros_like(translation), translation)
            picture = encode(subject.picture(camera, show, _BACKGROUND))
        picture.save(jpeg := BytesIO(), "JPEG", quality=92, subsampling=0)
        return jpeg.getvalue()

    def _reload(self) -> None:
        file = scene_file(self._path)
        if (revision := str(file.stat().st_mtime_ns)) != self._revision:
            subject = Subject.read(file, default_device(self._device), self._convention)
            self._subject, self._revision = subject, revision


class _Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if not self._is_addressed_rightly():
            self.send_error(HTTPStatus.FORBIDDEN)
        elif url.path == "/":
            self._send("text/html", (files("backlit.cli") / "viewer.html").read_bytes())
        elif url.path == "/status":
            self._send("application/json", json.dumps(self.server.status()).encode())
        elif url.path == "/frame":
            try:
                self._send("image/jpeg", self.server.frame(dict(parse_qsl(url.query))))
            except ValueError as error:
                self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, *_: Any, **__: Any) -> None:
        """A line for each frame would flood the terminal."""

    def _is_addressed_rightly(self) -> bool:
        """On loopback, other names are refused: a web page could make its own resolve here."""
        if not ip_address(self.server.socket.getsockname()[0]).is_loopback:
            return True
        name = self.headers.get("Host", "localhost").partition(":")[0].lower()
        return name in ("localhost", "127.0.0.1", self.server.socket.getsockname()[0])

    def _send(self, content_type: str, body: bytes) -> None:
        with suppress(ConnectionError):  # The page was closed.
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)
