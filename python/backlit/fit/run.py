"""A whole fit: from a source to a folder of results, safe to stop at any moment."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from backlit import io
from backlit._core import ArgumentError
from backlit.fit import ranks, report
from backlit.fit.box_option import BoxOption, box_about, box_numbers
from backlit.fit.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from backlit.fit.dataset import Dataset
from backlit.fit.determinism import deterministic_algorithms
from backlit.fit.distance import surface_distance
from backlit.fit.fingerprint import fingerprint, require_same_source
from backlit.fit.folder import CAMERAS, CHECKPOINT, LOSS_PLOT, METRICS, PREVIEW, Folder
from backlit.fit.framing import framing_of
from backlit.fit.kinds import TRAINERS
from backlit.fit.loop import Loop
from backlit.fit.options import Options
from backlit.fit.plan import Masks, Request
from backlit.fit.poses import find_poses, holds_only_poses, replaced_files
from backlit.fit.signals import deferred_signals
from backlit.fit.source import Announce, load
from backlit.fit.trainer import Settings
from backlit.io.capture import counted
from backlit.io.errors import FileError, blaming, warn
from backlit.io.formats import SCENE_FILES
from backlit.io.framing import FRAMING_SUFFIX, write_crop, write_framing
from backlit.io.images import QUICK_PNG
from backlit.io.origin import ZERO, Origin
from backlit.io.stages import Stages
from backlit.io.transforms import write_cameras
from backlit.posing.pose import needs_posing, require_posed_from
from backlit.scene import Camera, Mesh, Scene
from backlit.scene.defaults import default_device
from backlit.scene.framing import Framing

#: Is told the steps done, the steps in all, and the recent loss.
Progress = Callable[[int, int, float], None]

_PROGRESS_SECONDS = 0.25
# Checkpoints come this often, or more rarely if writing them would take more than this share.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 5.0, 0.02
# Until one has been written, it is taken to need a second for so many bytes.
_CHECKPOINT_RATE = 2e8


def fit(
    kind: str,
    source: str | PathLike[str],
    directory: str | PathLike[str],
    *,
    steps: int | None = None,
    batch: int | None = None,
    seed: int | None = None,
    size: int | None = None,
    downscale: float | None = None,
    masks: Masks | None = None,
    train_all: bool | None = None,
    max_primitives: int | None = None,
    box: BoxOption | None = None,
    refine_poses: bool | None = None,
    deterministic: bool | None = None,
    device: torch.device | str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
    watch: Callable[[Run], None] | None = None,
    stages: Stages | None = None,
    announce: Announce | None = None,
) -> dict[str, Any]:
    """Fits a scene to a capture, or to pictures of a mesh file, and returns its metrics.

    This is `backlit fit`, and the arguments are its options. One left at None takes its default, or
    on resuming its earlier value. Ctrl-C, SIGTERM and SIGHUP take effect once a checkpoint is
    written. `watch` is called between steps, with an object whose `scene()` is the scene so far.
    `announce` is told the plan, and `stages` how far the work before the first step has come.
    Ranks other than 0 write nothing, and return no metrics once rank 0 has written everything.
    """
    began, source, directory = time.monotonic(), Path(source), Path(directory)
    asked = {
        "kind": kind,
        "steps": steps,
        "batch": batch,
        "seed": seed,
        "size": size,
        "downscale": downscale,
        "masks": masks,
        "train_all": train_all,
        "max_primitives": max_primitives,
        "box": None if box is None else box_numbers(box),
        "refine_poses": refine_poses,
        "deterministic": deterministic,
    }
    if resume and overwrite:
        raise ArgumentError("fit: --resume and --overwrite contradict each other")
    device = ranks.join(default_device(device))
    leads = ranks.rank() == 0
    with Folder.locked(directory) if leads else nullcontext() as folder:
        resuming = resume and (directory / CHECKPOINT).exists()
        checkpoint = read_checkpoint(directory / CHECKPOINT, device) if resuming else None
        resolve = partial(Options.resolve, asked, checkpoint and checkpoint.options, device)
        options = resolve()
        reuses_poses = resuming or bool(resume and folder and holds_only_poses(folder))
        if folder and not reuses_poses and not overwrite:
            _require_no_fit(folder, resume)

        with deterministic_algorithms() if options.deterministic else nullcontext():
            if folder:
                folder.require_writable(_outputs(options))
            with folder.inputs.recording() if folder else nullcontext():
                request = options.request(device)
                told = (stages, announce) if leads else (None, None)
                if needs_posing(source) and reuses_poses:
                    require_posed_from(source, directory)
                    source = directory
                elif needs_posing(source):
                    source = find_poses(source, folder, request, *told)
                dataset, options = _load(source, resolve, request, checkpoint, *told)
            if folder:
                folder.require_writable(_outputs(options))
            run = Run(source, options, dataset, _start(options, dataset, device), folder, began)
            if checkpoint is None:
                run.loop.trainer.start(told[0])
            else:
                run.restore(directory / CHECKPOINT, checkpoint)
            run.train(*((progress, watch) if leads else (None, None)))
            metrics = run.finish()
    ranks.meet()
    return metrics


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


def _outputs(options: Options) -> list[str]:
    scene = SCENE_FILES[options.kind]
    names = [CHECKPOINT, scene, scene + FRAMING_SUFFIX, PREVIEW, LOSS_PLOT, METRICS]
    return [*names, CAMERAS] if options.refine_poses else names


def _require_no_fit(folder: Folder, resume: bool) -> None:
    if files := folder.files:
        advice = "--resume continues it and" if CHECKPOINT in files else "it has no checkpoint, and"
        raise FileError(folder.path, f"already holds a fit; {advice} --overwrite replaces it")
    if resume:
        warn(folder.path, "has no checkpoint to resume, so the fit starts afresh")


def _load(
    source: Path,
    resolve: Callable[[Sequence[int]], Options],
    request: Request,
    checkpoint: Checkpoint | None,
    stages: Stages | None,
    announce: Announce | None,
) -> tuple[Dataset, Options]:
    """The options come too, since their defaults suit the capture."""
    options: Options

    def planned(plan: Mapping[str, str], views: Sequence[int]) -> None:
        nonlocal options
        options = resolve(views)
        if announce is not None:
            device = request.device
            card = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
            steps = f"{options.steps} of {counted(options.batch, 'view')} each, for {options.kind}"
            if options.pixels:
                steps += f", at up to {options.pixels:,} pixels; give `--steps` for a finer fit"
            announce({"device": f"{device}{card}", **plan, "steps": steps})

    origin: Origin | None = None
    if checkpoint is not None:
        origin = tuple(checkpoint.tensors.get("origin", torch.tensor(ZERO)).tolist())
    return load(source, request, origin, stages, planned), options


def _start(options: Options, dataset: Dataset, device: torch.device) -> Loop:
    kind = TRAINERS[options.kind]
    if options.pixels:
        dataset = replace(dataset, train=[view.within(options.pixels) for view in dataset.train])
    if kind.needs_linear_cameras:
        dataset = replace(dataset, train=[view.undistorted() for view in dataset.train])
    if options.box and dataset.masked:
        raise ArgumentError("fit: masks outline the subject, so `--box` needs `--masks none` too")
    box = box_about(options.box, dataset.origin) if options.box else None
    limits = options.max_primitives, box
    settings = Settings(options.steps, options.batch, options.seed, device, *limits)
    torch.manual_seed(options.seed)
    return Loop(kind(dataset, settings), dataset, settings, options.refine_poses)
