"""The viewer's web server. No address of it takes the name of a file.

GET gives the page's own files, and `/status`. All else is a POST of JSON, which a page from
elsewhere cannot send without a permission that is never given.
"""

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from ipaddress import ip_address
from socketserver import ThreadingTCPServer
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from backlit.cli.viewer.session import Session
from backlit.io.fields import Fields, parse_json

_JSON, _TEXT = "application/json", "text/plain; charset=utf-8"
_PAGE_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_PAGE = {f"/{each.name}": each for each in (files(__package__) / "page").iterdir()}
_POSTS: dict[str, tuple[Callable[[Session, Fields], Any], str]] = {
    "/layout": (Session.layout, _JSON),
    "/frame": (Session.frame, "image/jpeg"),
    "/snapshot": (Session.snapshot, "image/png"),
    "/pick": (Session.pick, _JSON),
    "/crop": (Session.crop, _JSON),
    "/video": (Session.video, "video/mp4"),
    "/cancel": (Session.cancel, _JSON),
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LARGEST_REQUEST = 2**20


@contextmanager
def serving(session: Session, host: str, port: int) -> Iterator[str]:
    """Yields the page's address."""
    try:
        server = _Server(session, host, port)
    except (OSError, TypeError) as error:  # The latter is for a name that cannot be encoded.
        cause = f"cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}"
        raise OSError(f"{cause}; choose another --host or --port") from error
    with server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}/"
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 32

    def __init__(self, session: Session, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.session = session
        self._is_private = ip_address(self.socket.getsockname()[0]).is_loopback
        self._names = {"localhost", "127.0.0.1", "::1", host.lower()}
        if not self._is_private:
            machine = socket.gethostname().lower()
            self._names |= {machine, f"{machine}.local"}

    def answers_to(self, host: str) -> bool:
        """Other names are refused, since a web page could make its own resolve here."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or (bool(ip_address(name)) and not self._is_private)
        return False


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if self._refused(may_be_linked=path == "/"):
            return
        if path == "/status":
            self._send(HTTPStatus.OK, _JSON, self.server.session.status())
        elif file := _PAGE.get("/index.html" if path == "/" else path):
            kind = _PAGE_TYPES[file.name.rpartition(".")[2]]
            self._send(HTTPStatus.OK, f"{kind}; charset=utf-8", file.read_bytes())
        else:
            self._complain(HTTPStatus.NOT_FOUND, "no such address")

    def do_POST(self) -> None:
        if self._refused(may_be_linked=False):
            return
        length = self.headers.get("Content-Length", "")
        if self.path not in _POSTS:
            self._complain(HTTPStatus.NOT_FOUND, "no such address")
        elif self.headers.get_content_type() != _JSON:
            self._complain(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "a request must be JSON")
        elif not (length.isdecimal() and len(length) < 10 and int(length) <= _LARGEST_REQUEST):
            self._complain(HTTPStatus.BAD_REQUEST, "a request must have a length of up to 1 MB")
        else:
            answer, kind = _POSTS[self.path]
            try:
                body = answer(self.server.session, Fields(parse_json(self.rfile.read(int(length)))))
            except ValueError as error:
                self._complain(HTTPStatus.BAD_REQUEST, str(error))
            except Exception as error:  # Such as running out of memory. The page shows it.
                self._complain(HTTPStatus.INTERNAL_SERVER_ERROR, str(error) or repr(error))
            else:
                self._send(HTTPStatus.OK, kind, body)

    def handle(self) -> None:
        with suppress(ConnectionError):  # The page was closed.
            super().handle()

    def log_message(self, *_: Any, **__: Any) -> None:
        """A line for each frame would flood the terminal."""

    def _refused(self, may_be_linked: bool) -> bool:
        host, origin = self.headers.get("Host", ""), self.headers.get("Origin")
        is_foreign = self.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if not self.server.answers_to(host):
            cause = "the viewer answers only to its own address, or to the name given as --host"
        elif origin not in (None, f"http://{host}", f"https://{host}") or (
            is_foreign and not may_be_linked
        ):
            cause = "the viewer answers only its own page"
        else:
            return False
        self._complain(HTTPStatus.FORBIDDEN, cause)
        return True

    def _complain(self, status: HTTPStatus, cause: str) -> None:
        self._send(status, _TEXT, cause.encode(errors="replace"))

    def _send(self, status: HTTPStatus, kind: str, body: Any) -> None:
        data = json.dumps(body).encode() if kind == _JSON else body
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **_HEADERS}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
