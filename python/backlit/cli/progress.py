"""Progress on standard error: a bar on a terminal, and otherwise a line for every tenth."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
    track,
)

if TYPE_CHECKING:
    from backlit.fit.run import Run

_T = TypeVar("_T")

_LINE_SECONDS = 5
# A bar's figures are renewed this often, or more rarely if they would take more than this share.
_SCORE_SECONDS, _SCORE_SHARE = 1.0, 0.01


def counted(items: Collection[_T], label: str) -> Iterator[_T]:
    """The items, under a bar if there are several and a terminal to show it."""
    console = Console(stderr=True)
    hidden = len(items) < 2 or not console.is_terminal
    yield from items if hidden else track(items, label, console=console, transient=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[Run], None]]:
    """Yields a fit's `watch`, which shows the PSNR of one held-out view and the scene's size."""
    console = Console(stderr=True, highlight=False)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
    )
    bar = Progress(*columns, console=console, disable=not console.is_terminal)
    next_score = 0.0

    def update(run: Run) -> None:
        nonlocal next_score
        step, steps, now = run.loop.step, run.options.steps, time.monotonic()
        if not bar.tasks:
            bar.add_task("", total=steps, completed=step - 1)
            bar.start()
        task = bar.tasks[0]
        bar.update(task.id, completed=step)
        is_new_tenth = 10 * step // steps > 10 * (step - 1) // steps
        if not (is_new_tenth if bar.disable else now >= next_score):
            return
        figures = f"{run.compare(1)[0].psnr:.1f} dB in one view, {len(run.scene()):,} primitives"
        bar.update(task.id, description=figures)
        next_score = now + max(_SCORE_SECONDS, (time.monotonic() - now) / _SCORE_SHARE)
        if bar.disable:
            left = (
                "" if task.time_remaining is None else f"  {timedelta(0, task.time_remaining)} left"
            )
            console.print(f"step {step}/{steps}  {task.description}{left}")

    try:
        yield update
    finally:
        if not bar.disable:
            bar.stop()


@contextmanager
def stage_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function to call with a stage's name, how much of it is done, and how much there is.

    A bar goes when its stage ends. Without a terminal, slow stages write lines to standard output.
    """
    console = Console(stderr=True, highlight=False)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    bar = Progress(*columns, console=console, transient=True)
    last_line = time.monotonic()

    def update(stage: str, done: int, total: int) -> None:
        nonlocal last_line
        if not console.is_terminal:
            if not total or time.monotonic() > last_line + _LINE_SECONDS:
                print(f"{stage} {done}/{total}" if total else stage, flush=True)
                last_line = time.monotonic()
            return
        if not bar.tasks or bar.tasks[0].description != stage:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(stage, total=total or None)
            bar.start()
        bar.update(bar.task_ids[0], completed=done)
        if 0 < total <= done:
            bar.stop()

    try:
        yield update
    finally:
        if console.is_terminal:
            bar.stop()
