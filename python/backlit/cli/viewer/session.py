"""What the page can ask for.

Requests arrive on the server's threads, and hand all that touches the scene to the one thread that
calls `work`. In a fit that is the fit's own, so a frame never sees half a step.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from threading import Event, Lock
from typing import Any, TypeVar, get_args

from torch import Tensor

from backlit.cli.options import Show
from backlit.cli.subject import Subject
from backlit.cli.viewer.sources import Source
from backlit.io.fields import Fields
from backlit.io.framing import box_fields, parse_box
from backlit.io.images import encode
from backlit.io.video_writer import FRAMES_PER_SECOND, write_video
from backlit.scene.box import Box
from backlit.scene.viewpoints import Viewpoint, horizon_axes, path_through, poses_of, tangents_of

_T = TypeVar("_T")

_BACKGROUND = (0.13, 0.14, 0.16)
_LONGEST_SIDE, _LONGEST_VIDEO_SECONDS = 4096, 300
_IDLE_SECONDS = 0.25
# A browser may let a hidden page ask only once a minute.
_PAGE_SILENCE_SECONDS = 90


class Session:
    def __init__(self, source: Source, up: Sequence[float] | None = None) -> None:
        self._source, self._up = source, up
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._last_heard = -math.inf
        self._cropped: tuple[object, Subject] | None = None
        self._filming, self._cancelled, self._filmed = Lock(), Event(), 0.0

    @property
    def has_page(self) -> bool:
        return time.monotonic() - self._last_heard < _PAGE_SILENCE_SECONDS

    def work(self, patience: float = 0) -> None:
        """Does the job that is waiting, if one is or comes within `patience` seconds."""
        if self.has_page:
            self._source.refresh()
        try:
            job, future = self._jobs.get(timeout=patience)
        except Empty:
            return
        try:
            future.set_result(job())
        except Exception as error:  # It belongs to the request, and must not end a fit.
            future.set_exception(error)

    def work_until_interrupted(self) -> None:
        with suppress(KeyboardInterrupt):
            while True:
                self.work(_IDLE_SECONDS)

    def status(self) -> dict[str, Any]:
        self._last_heard, source = time.monotonic(), self._source
        return {
            "name": source.path.absolute().name,
            "revision": source.revision,
            "problem": source.problem,
            "figures": source.figures,
            "filmed": self._filmed,
        }

    def layout(self, request: Fields) -> dict[str, Any]:
        """Where things are, in the scene's coordinates."""
        width, height = _size(request)
        framing = self._ask(lambda: self._upright(request).framing)
        photos = []
        if cameras := list(framing.cameras.values()):
            eyes, axes = (each.tolist() for each in poses_of(cameras))
            views = [each._asdict() for each in framing.photo_viewpoints(width / height)]
            rows = zip(
                framing.cameras, eyes, axes, tangents_of(cameras).tolist(), views, strict=True
            )
            keys = "name", "eye", "axes", "tangents", "view"
            photos = [dict(zip(keys, row, strict=True)) for row in rows]
        return {
            "up": framing.up.tolist(),
            "horizon": horizon_axes(framing.up).tolist(),
            "axes": framing.axes.tolist(),
            "center": framing.center.tolist(),
            "radius": framing.radius,
            "opening": framing.opening(width / height)._asdict(),
            "crop": framing.crop and box_fields(framing.crop),
            "photos": photos,
        }

    def frame(self, request: Fields) -> bytes:
        picture = self._picture(request, _viewpoint(request.object("view")))
        encode(picture).save(jpeg := BytesIO(), "JPEG", quality=92, subsampling=0)
        return jpeg.getvalue()

    def snapshot(self, request: Fields) -> bytes:
        picture = self._picture(request, _viewpoint(request.object("view")))
        encode(picture).save(png := BytesIO(), "PNG")
        return png.getvalue()

    def pick(self, request: Fields) -> dict[str, float]:
        """The depth in the middle of a view; zero where it is empty."""
        view = _viewpoint(request.object("view"))

        def depth() -> float:
            subject = self._subject(request)
            depths, alphas = subject.channels(view.camera(subject.framing.up, 1, 1), "depth")
            return float(depths * (alphas > 0.5))

        return {"depth": self._ask(depth)}

    def crop(self, request: Fields) -> dict[str, Any]:
        box = _crop(request)
        self._ask(lambda: self._source.save_crop(box))
        return {}

    def video(self, request: Fields) -> bytes:
        keys, seconds = [*map(_viewpoint, request.items("keys"))], request.number("seconds")
        if len(keys) < 2 or not 0 < seconds <= _LONGEST_VIDEO_SECONDS:
            raise ValueError(
                f"a video takes two or more keys, and up to {_LONGEST_VIDEO_SECONDS} s"
            )
        views = path_through(keys, max(2, round(seconds * FRAMES_PER_SECOND)))

        def pictures() -> Iterator[Tensor]:
            for index, view in enumerate(views):
                if self._cancelled.is_set():
                    raise ValueError("cancelled")
                self._filmed = index / len(views)
                yield self._picture(request, view)

        with self._filming, TemporaryDirectory() as folder:
            self._cancelled.clear()
            write_video(path := Path(folder, "video.mp4"), pictures())
            return path.read_bytes()

    def cancel(self, _: Fields) -> dict[str, Any]:
        self._cancelled.set()
        return {}

    def _ask(self, job: Callable[[], _T]) -> _T:
        future: Future[_T] = Future()
        self._jobs.put((job, future))
        return future.result()

    def _picture(self, request: Fields, view: Viewpoint) -> Tensor:
        size, show = _size(request), request.choice("show", get_args(Show), "color")

        def draw() -> Tensor:
            subject = self._subject(request)
            return subject.picture(view.camera(subject.framing.up, *size), show, _BACKGROUND).cpu()

        return self._ask(draw)

    def _upright(self, request: Fields) -> Subject:
        up = request.array("up", (3,)).tolist() if "up" in request else self._up
        if up is not None and not math.isclose(math.hypot(*up), 1, rel_tol=1e-6):
            raise ValueError("`up` must have unit length")
        return self._source.subject().upright(up)

    def _subject(self, request: Fields) -> Subject:
        """Under the box that the page is showing, which is saved only when a drag ends."""
        subject = self._upright(request)
        if (box := _crop(request)) is None:
            return subject
        key = self._source.revision, box_fields(box)
        if self._cropped is None or self._cropped[0] != key:
            self._cropped = key, replace(subject, scene=subject.scene.cropped(box))
        return replace(self._cropped[1], framing=subject.framing)


def _size(request: Fields) -> tuple[int, int]:
    size = request.integer("width"), request.integer("height")
    if not 1 <= min(size) <= max(size) <= _LONGEST_SIDE:
        raise ValueError(f"a picture's sides must be from 1 to {_LONGEST_SIDE}")
    return size


def _viewpoint(fields: Fields) -> Viewpoint:
    view = Viewpoint(
        fields.array("target", (3,)).tolist(), *map(fields.number, Viewpoint._fields[1:])
    )
    if not (view.distance > 0 and 0 < view.fov < 180):
        raise ValueError("a view needs a positive `distance`, and a `fov` between 0 and 180")
    return view


def _crop(request: Fields) -> Box | None:
    return parse_box(request.object("crop")) if "crop" in request else None
