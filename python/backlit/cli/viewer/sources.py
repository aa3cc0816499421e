"""Where the viewer's scene comes from: a file that may change, or a fit in this process."""

import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import adaptive_avg_pool1d

from backlit.cli.subject import Subject
from backlit.fit.folder import METRICS
from backlit.fit.run import Run
from backlit.io import FileError
from backlit.io.capture_formats import is_capture
from backlit.io.ellipsoids import PlyConvention
from backlit.io.errors import blaming
from backlit.io.fields import Fields, parse_json
from backlit.io.files import read_bytes
from backlit.io.formats import SCENE_FILES, scene_file
from backlit.io.framing import FRAMING_SUFFIX, read_crop, write_crop
from backlit.scene.box import Box

_PLOTTED_LOSSES = 100
# A running fit's scene is offered anew this often.
_LIVE_SECONDS = 0.5


class Source(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        #: Grows whenever there is a new scene to draw. Zero while there is none.
        self.revision = 0
        #: Why there is no scene, or no newer one.
        self.problem = ""
        #: What to show of the scene in numbers. It is replaced whole, as other threads read it.
        self.figures: dict[str, Any] = {}
        self._file = path
        self._subject: Subject | None = None

    def refresh(self) -> None:
        """Looks whether the scene has changed."""
        try:
            self._update()
        except FileError as error:
            self.problem = str(error)

    @abstractmethod
    def _update(self) -> None: ...

    def subject(self) -> Subject:
        if self._subject is None:
            raise ValueError(self.problem)
        return self._subject

    def save_crop(self, crop: Box | None) -> None:
        subject = self.subject()
        write_crop(self._file, crop, subject.scene.origin)
        self._subject = subject.with_crop(crop)

    def _show(self, subject: Subject, **figures: Any) -> None:
        self._subject, self.problem = subject, ""
        self.figures = {"kind": subject.scene.kind, "primitives": len(subject.scene), **figures}
        self.revision += 1


class FileSource(Source):
    def __init__(self, path: Path, device: torch.device, convention: PlyConvention | None) -> None:
        super().__init__(path)
        self._device, self._convention = device, convention
        self._stamps: list[tuple[Path, int]] = []
        # Only a folder may lack its scene for now: a fit writes one at each checkpoint.
        if path.is_dir() and not is_capture(path):
            self.refresh()
        else:
            self._update()

    def _update(self) -> None:
        file = scene_file(self.path)
        watched = [file, Path(f"{file}{FRAMING_SUFFIX}"), self.path / METRICS]
        with blaming(file):
            stamps = [(each, each.stat().st_mtime_ns) for each in watched if each.exists()]
        if stamps != self._stamps:
            self._file, self._stamps = file, stamps
            self._show(Subject.read(file, self._device, self._convention), **_scores(self.path))


class FitSource(Source):
    """Draws a fit's own tensors, between its steps."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.problem = "The fit is starting."
        #: Set by the fit, once it has taken a step.
        self.run: Run | None = None
        self._next_refresh = 0.0

    def subject(self) -> Subject:
        """The next step changes the scene's tensors in place, so it must not be kept."""
        subject = super().subject()
        return subject if self.run is None else replace(subject, scene=self.run.scene())

    def _update(self) -> None:
        if (run := self.run) is None or time.monotonic() < self._next_refresh:
            return
        self._next_refresh = time.monotonic() + _LIVE_SECONDS
        if self._subject is None:
            self._file = self.path / SCENE_FILES[run.options.kind]
            crop = None if run.replaces_a_fit else read_crop(self._file, run.dataset.origin)
            self._subject = _framed(run).with_crop(crop)
        step = run.loop.step
        losses = adaptive_avg_pool1d(run.loop.losses[None, :step], min(step, _PLOTTED_LOSSES))
        self._show(
            self.subject(),
            step=step,
            steps=run.options.steps,
            seconds=time.monotonic() - run.began,
            losses=losses[0].nan_to_num(0).tolist(),
        )

    def finish(self) -> None:
        """Shows the finished scene with its scores, and lets go of the fit's photos."""
        self._next_refresh = 0
        self.refresh()
        if self.run is not None and self._subject is not None:
            crop = self._subject.framing.crop
            self._show(_framed(self.run), **self.figures | _scores(self.path))
            self.run = None
            self.save_crop(crop)  # The first checkpoint over an old fit has removed the file.


def _framed(run: Run) -> Subject:
    scene = run.scene()
    return Subject(scene, run.framing(scene), run.loop.losses.device)


def _scores(folder: Path) -> dict[str, float]:
    with suppress(ValueError):
        metrics = Fields(parse_json(read_bytes(folder / METRICS)))
        return {name: metrics.number(name) for name in ("psnr", "ssim", "seconds")}
    return {}
