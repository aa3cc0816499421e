"""`backlit fit` as a function: settles the options, takes the folder, loads, and runs."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from backlit._core import ArgumentError
from backlit.fit import ranks
from backlit.fit.box_option import BoxOption, box_about, box_numbers
from backlit.fit.checkpoint import Checkpoint, read_checkpoint
from backlit.fit.dataset import Dataset
from backlit.fit.determinism import deterministic_algorithms
from backlit.fit.folder import CAMERAS, CHECKPOINT, LOSS_PLOT, METRICS, PREVIEW, Folder
from backlit.fit.kinds import TRAINERS
from backlit.fit.loop import Loop
from backlit.fit.options import Options
from backlit.fit.plan import Masks, Request
from backlit.fit.poses import find_poses, holds_only_poses
from backlit.fit.run import Progress, Run
from backlit.fit.source import Announce, load
from backlit.fit.trainer import Settings
from backlit.io.capture import counted
from backlit.io.errors import FileError, warn
from backlit.io.formats import SCENE_FILES
from backlit.io.framing import FRAMING_SUFFIX
from backlit.io.origin import ZERO, Origin
from backlit.io.stages import Stages
from backlit.posing.pose import needs_posing, require_posed_from
from backlit.scene.defaults import default_device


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
