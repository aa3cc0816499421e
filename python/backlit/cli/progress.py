"""Progress on standard error: a bar on a terminal, and otherwise a line for every tenth."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
    track,
)

_T = TypeVar("_T")


def counted(items: Collection[_T], label: str) -> Iterator[_T]:
    """The items, under a bar if there are several and a terminal to show it."""
    console = Console(stderr=True)
    hidden = len(items) < 2 or not console.is_terminal
    yield from items if hidden else track(items, label, console=console, transient=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int, float], None]]:
    """Yields a function to call with the steps done, the steps in all, and the loss."""
    console = Console(stderr=True, highlight=False)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
    )
    bar = Progress(*columns, console=console, disable=not console.is_terminal)

    def update(step: int, steps: int, loss: float) -> None:
        if not bar.tasks:
            bar.add_task("", total=steps)
            bar.start()
        task = bar.tasks[0]
        new_tenth = 10 * step // steps > 10 * task.completed // steps
        bar.update(task.id, completed=step, description=f"loss {loss:.5f}")
        if bar.disable and new_tenth:
            left = (
                "" if task.time_remaining is None else f"  {timedelta(0, task.time_remaining)} left"
            )
            console.print(f"step {step}/{steps}  {task.description}{left}")

    try:
        yield update
    finally:
        if not bar.disable:
            bar.stop()
