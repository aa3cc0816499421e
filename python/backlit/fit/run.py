"""A fit under way: its steps, checkpoints and results. It is safe to stop at any moment."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from backlit import io
from backlit.fit import ranks, report
from backlit.fit.checkpoint import Checkpoint, write_checkpoint
from backlit.fit.dataset import Dataset
from backlit.fit.distance import surface_distance
from backlit.fit.fingerprint import fingerprint, require_same_source
from backlit.fit.folder import CAMERAS, CHECKPOINT, LOSS_PLOT, METRICS, PREVIEW, Folder
from backlit.fit.framing import framing_of
from backlit.fit.kinds import TRAINERS
from backlit.fit.loop import Loop
from backlit.fit.options import Options
from backlit.fit.poses import replaced_files
from backlit.fit.signals import deferred_signals
from backlit.io.errors import FileError, blaming
from backlit.io.formats import SCENE_FILES
from backlit.io.framing import write_crop, write_framing
from backlit.io.images import QUICK_PNG
from backlit.io.transforms import write_cameras
from backlit.scene import Camera, Mesh, Scene
from backlit.scene.framing import Framing

#: Is told the steps done, the steps in all, and the recent loss.
Progress = Callable[[int, int, float], None]

_PROGRESS_SECONDS = 0.25
# Checkpoints come this often, or more rarely if writing them would take more than this share.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 5.0, 0.02
# Until one has been written, it is taken to need a second for so many bytes.
_CHECKPOINT_RATE = 2e8


@dataclass
class Run:
    """A fit under way. Only rank 0 has a folder."""

    source: Path
    options: Options
    dataset: Dataset
    loop: Loop
    folder: Folder | None
    #: When it would have begun, had it never been stopped.
    began: float

    def __post_init__(self) -> None:
        self._fingerprint = fingerprint(self.dataset)
        #: The files of the fit that this one replaces, which stay until this one has its own.
        self._replaced = replaced_files(self.folder, self.source) if self.folder else []

    @property
    def replaces_a_fit(self) -> bool:
        """Whether the folder still holds another fit's files."""
        return bool(self._replaced)

    @property
    def _is_boxed(self) -> bool:
        return TRAINERS[self.options.kind].needs_outline and not self.dataset.masked

    def scene(self) -> Scene:
        return replace(self.loop.trainer.scene().detach(), origin=self.dataset.origin)

    def framing(self, scene: Scene) -> Framing:
        source = self.folder.destination(self.source) if self.folder else self.source
        held_out = {view.name: view.camera for view in self.dataset.test}
        return framing_of(scene, self.dataset, held_out | self._training_cameras(), source)

    def compare(self, count: int | None = None) -> list[report.Comparison]:
        """The scene so far against the held-out photos, or the first few of them."""
        dataset = replace(self.dataset, test=self.dataset.test[:count])
        return report.compare(self.scene(), dataset, covered_only=self._is_boxed)

    def restore(self, path: Path, checkpoint: Checkpoint) -> None:
        require_same_source(path, checkpoint.tensors, self._fingerprint, self.dataset)
        if checkpoint.step > (steps := self.options.steps):
            raise FileError(path, f"is at step {checkpoint.step}, beyond the {steps} asked for")
        with blaming(path):
            self.loop.restore(checkpoint.tensors)
        self.began -= checkpoint.seconds
        self._replaced = []

    def train(self, progress: Progress | None, watch: Callable[[Run], None] | None) -> None:
        loop, steps = self.loop, self.options.steps
        shown, next_report = loop.step, 0.0
        saved, saving = time.monotonic(), None
        stopping = False
        with deferred_signals() as signals:
            while loop.step < steps and not stopping:
                loop.advance()
                now = time.monotonic()
                stopping = ranks.any_(bool(signals), loop.losses.device)
                ending = stopping or loop.step == steps
                is_due = now >= saved + _CHECKPOINT_SECONDS
                if is_due:
                    seconds = saving or 3 * self._parameter_bytes() / _CHECKPOINT_RATE
                    is_due = now >= saved + seconds / _CHECKPOINT_SHARE
                if ending or is_due or now >= next_report:
                    loss = float(loop.losses[shown : loop.step].mean())
                    if not math.isfinite(loss):
                        raise FloatingPointError(f"fit: the loss became {loss} by step {loop.step}")
                    shown, next_report = loop.step, now + _PROGRESS_SECONDS
                    if progress is not None:
                        progress(loop.step, steps, loss)
                if is_due and not ending:
                    self._save()
                    saved, saving = now, time.monotonic() - now
                if watch is not None:
                    watch(self)
            self._save()
            if stopping:
                ranks.meet()
        if stopping:  # The signal came to another rank, or its handler returned.
            raise KeyboardInterrupt

    @torch.no_grad()
    def finish(self) -> dict[str, Any]:
        """Scores the scene, and writes the results."""
        if self.folder is None:
            return {}
        scene, dataset, comparisons = self.scene(), self.dataset, self.compare()
        metrics: dict[str, Any] = {
            "version": 1,
            "psnr": fmean(each.psnr for each in comparisons),
            "ssim": fmean(each.ssim for each in comparisons),
            "held_out": dataset.held_out,
            "masks": dataset.masks,
            "steps": self.loop.step,
            "primitives": len(scene),
        }
        if self._is_boxed:
            metrics["coverage"] = sum(each.coverage for each in comparisons) / len(dataset.test)
        if isinstance(scene, Mesh) and dataset.reference is not None:
            metrics["surface_distance"] = surface_distance(scene, dataset.reference)
        with self.folder.writing() as pending:
            report.contact_sheet(comparisons).save(pending / PREVIEW, **QUICK_PNG)
            report.loss_plot(self.loop.losses).save(pending / LOSS_PLOT)
            if self.options.refine_poses:
                frames = dataset.frames(self._training_cameras(), self.folder.destination)
                write_cameras(pending / CAMERAS, frames, dataset.origin, self.folder.path)
            metrics["seconds"] = round(time.monotonic() - self.began, 2)
            (pending / METRICS).write_text(json.dumps(metrics, indent=2) + "\n")
        return metrics

    @torch.no_grad()
    def _save(self) -> None:
        if (folder := self.folder) is None:
            return
        scene, name = self.scene(), SCENE_FILES[self.options.kind]
        tensors, seconds = self._fingerprint | self.loop.state(), time.monotonic() - self.began
        tensors["origin"] = torch.tensor(scene.origin, dtype=torch.float64)
        checkpoint = Checkpoint(asdict(self.options), self.loop.step, seconds, tensors)
        obsolete = [METRICS, *self._replaced]
        with folder.writing(obsolete) as pending, ThreadPoolExecutor(1) as aside:
            written = aside.submit(write_checkpoint, pending / CHECKPOINT, checkpoint)
            framing = self.framing(scene)
            placement = framing.placement if framing.cameras else None
            io.write_scene(pending / name, scene, placement=placement)
            inputs = [folder.destination(each) for each in folder.inputs if each.exists()]
            write_framing(pending / name, framing, scene.origin, folder.path, inputs)
            written.result()
        for old in {*self._replaced} & {*SCENE_FILES.values()}:
            write_crop(folder.path / old, None, scene.origin)
        self._replaced = []

    def _parameter_bytes(self) -> int:
        return sum(each.nbytes for each in self.loop.trainer.parameters())

    def _training_cameras(self) -> dict[str, Camera]:
        """As refined so far, and with the lenses that took the photos."""
        return {
            view.name: replace(view.camera, world_to_camera=self.loop.camera(i).world_to_camera)
            for i, view in enumerate(self.dataset.train)
        }
