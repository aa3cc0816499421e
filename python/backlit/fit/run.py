"""A whole fit: from a source to a folder of results, safe to stop at any moment."""

import json
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from backlit import io
from backlit._core import ArgumentError
from backlit.fit import ranks, report
from backlit.fit.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from backlit.fit.dataset import Dataset, from_capture, from_mesh
from backlit.fit.distance import surface_distance
from backlit.fit.kinds import TRAINERS
from backlit.fit.loop import Loop
from backlit.fit.options import Options
from backlit.fit.trainer import Settings
from backlit.io.errors import FileError, blaming
from backlit.io.files import replacing
from backlit.io.formats import SCENE_FILES, is_capture
from backlit.io.transforms import write_cameras
from backlit.scene import Mesh
from backlit.scene.defaults import default_device

#: Is told the steps done, the steps in all, and the recent loss.
Progress = Callable[[int, int, float], None]

CHECKPOINT, METRICS = "checkpoint.safetensors", "metrics.json"

_PROGRESS_SECONDS = 0.25
# Checkpoints come this often, or more rarely if writing them would take more than this share.
_CHECKPOINT_SECONDS, _CHECKPOINT_SHARE = 5.0, 0.02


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
    max_primitives: int | None = None,
    refine_poses: bool | None = None,
    deterministic: bool | None = None,
    device: torch.device | str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Fits a scene to a capture, or to pictures of a mesh file, and returns its metrics.

    This is `backlit fit`, and the arguments are its options. One left at None takes its default, or
    on resuming its earlier value. Ctrl-C writes a checkpoint before it raises KeyboardInterrupt.
    Ranks other than 0 write nothing, and return no metrics once rank 0 has written everything.
    """
    began, directory = time.monotonic(), Path(directory)
    asked = {
        "kind": kind,
        "steps": steps,
        "batch": batch,
        "seed": seed,
        "size": size,
        "downscale": downscale,
        "max_primitives": max_primitives,
        "refine_poses": refine_poses,
        "deterministic": deterministic,
    }
    device = ranks.join(default_device(device))
    checkpoint = _earlier_work(directory, device, resume, overwrite)
    options = Options.resolve(asked, checkpoint.options if checkpoint else None)
    dataset = _load(Path(source), options, device)
    fingerprint = dataset.fingerprint()
    if checkpoint is not None:
        _check_resumable(directory / CHECKPOINT, checkpoint, options, fingerprint)
        began -= checkpoint.seconds

    def save() -> None:
        if ranks.rank() == 0:
            tensors = {"fingerprint": fingerprint, **loop.state()}
            state = Checkpoint(asdict(options), loop.step, time.monotonic() - began, tensors)
            (directory / METRICS).unlink(missing_ok=True)
            write_checkpoint(directory / CHECKPOINT, state)
            io.write_scene(directory / SCENE_FILES[options.kind], loop.trainer.scene().detach())

    with _deterministic(options.deterministic):
        loop = _start(options, dataset, device)
        with blaming(directory):
            directory.mkdir(parents=True, exist_ok=True)
            if checkpoint is not None:
                loop.restore(checkpoint.tensors)
        _run(loop, options.steps, save, progress if ranks.rank() == 0 else None)
        metrics = _finish(loop, dataset, options, directory, began) if ranks.rank() == 0 else {}
    ranks.meet()
    return metrics


def _earlier_work(
    directory: Path, device: torch.device, resume: bool, overwrite: bool
) -> Checkpoint | None:
    if resume and overwrite:
        raise ArgumentError("fit: --resume and --overwrite contradict each other")
    has_checkpoint = (directory / CHECKPOINT).exists()
    if resume and has_checkpoint:
        return read_checkpoint(directory / CHECKPOINT, device)
    results = (CHECKPOINT, METRICS, *SCENE_FILES.values())
    if not overwrite and any((directory / name).exists() for name in results):
        advice = "--resume continues it and " if has_checkpoint else ""
        raise FileError(directory, f"already holds a fit; {advice}--overwrite replaces it")
    return None


def _check_resumable(
    path: Path, checkpoint: Checkpoint, options: Options, fingerprint: torch.Tensor
) -> None:
    earlier = checkpoint.tensors["fingerprint"]
    if earlier.shape != fingerprint.shape or not earlier.allclose(fingerprint, rtol=0, atol=0.1):
        raise FileError(path, "was fitted to other photos, or to another mesh")
    if checkpoint.step > options.steps:
        raise FileError(path, f"is at step {checkpoint.step}, beyond the {options.steps} asked for")


def _load(source: Path, options: Options, device: torch.device) -> Dataset:
    if source.is_dir() or is_capture(source):
        return from_capture(source, io.read_capture(source), device, options.downscale)
    mesh = io.read_mesh(source)
    if not len(mesh):
        raise FileError(source, "has no triangles to take pictures of")
    return from_mesh(mesh.to(device), max(1, round(options.size / options.downscale)))


def _start(options: Options, dataset: Dataset, device: torch.device) -> Loop:
    kind = TRAINERS[options.kind]
    if kind.needs_linear_cameras:
        dataset = replace(dataset, train=[view.undistorted() for view in dataset.train])
    settings = Settings(options.steps, options.batch, options.seed, device, options.max_primitives)
    torch.manual_seed(options.seed)
    return Loop(kind(dataset, settings), dataset, settings, options.refine_poses)


def _run(loop: Loop, steps: int, save: Callable[[], None], progress: Progress | None) -> None:
    shown, next_report = loop.step, 0.0
    next_save = time.monotonic() + _CHECKPOINT_SECONDS
    with _deferred_interrupt() as interrupt:
        while loop.step < steps:
            loop.advance()
            now = time.monotonic()
            stopping = ranks.any_(interrupt.is_set(), loop.losses.device)
            saving = stopping or loop.step == steps or now >= next_save
            if saving or now >= next_report:
                loss = float(loop.losses[shown : loop.step].mean())
                if not math.isfinite(loss):
                    raise FloatingPointError(f"fit: the loss became {loss} by step {loop.step}")
                shown, next_report = loop.step, now + _PROGRESS_SECONDS
                if progress is not None:
                    progress(loop.step, steps, loss)
            if saving:
                save()
                pause = max(_CHECKPOINT_SECONDS, (time.monotonic() - now) / _CHECKPOINT_SHARE)
                next_save = now + pause
            if stopping:
                ranks.meet()
                raise KeyboardInterrupt


@contextmanager
def _deterministic(wanted: bool) -> Iterator[None]:
    switching = wanted and not torch.are_deterministic_algorithms_enabled()
    if switching:
        torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        if switching:
            torch.use_deterministic_algorithms(False)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turns the first Ctrl-C into an event, so that a step can end. A second acts at once."""
    event = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield event
        return

    def handle(*_: object) -> None:
        event.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, previous)


@torch.no_grad()
def _finish(
    loop: Loop, dataset: Dataset, options: Options, directory: Path, began: float
) -> dict[str, Any]:
    scene = loop.trainer.scene().detach()
    io.write_scene(directory / SCENE_FILES[options.kind], scene)
    comparisons = report.compare(scene, dataset)
    pictures = {"preview": report.contact_sheet(comparisons), "loss": report.loss_plot(loop.losses)}
    for name, picture in pictures.items():
        with replacing(directory / f"{name}.png") as partial:
            picture.save(partial)
    if options.refine_poses:
        cameras = {
            view.name: replace(view.camera, world_to_camera=loop.camera([index]).world_to_camera)
            for index, view in enumerate(dataset.train)
        }
        write_cameras(directory / "cameras.json", cameras)

    metrics: dict[str, Any] = {
        "version": 1,
        "psnr": fmean(each.psnr for each in comparisons),
        "ssim": fmean(each.ssim for each in comparisons),
        "steps": loop.step,
        "primitives": len(scene),
    }
    if isinstance(scene, Mesh) and dataset.reference is not None:
        metrics["surface_distance"] = surface_distance(scene, dataset.reference)
    metrics["seconds"] = round(time.monotonic() - began, 2)
    # This file comes last: a folder that has it holds a finished fit.
    with replacing(directory / METRICS) as partial:
        partial.write_text(json.dumps(metrics, indent=2) + "\n")
    return metrics
