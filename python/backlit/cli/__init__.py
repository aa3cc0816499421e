"""The `backlit` command. PyTorch is imported only by the commands that need it."""

import os
import sys
import warnings
from collections.abc import Sequence

import typer

from backlit._core import ArgumentError
from backlit.cli.export import export
from backlit.cli.fit import fit
from backlit.cli.info import info
from backlit.cli.render import render
from backlit.cli.view import view

__all__ = ["main"]

_app = typer.Typer(
    help="Render meshes, voxel boxes and ellipsoids, and fit them to pictures.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (info, render, fit, view, export):
    _app.command()(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs a command and exits. What a user can put right takes one line; a bug gets a trace."""
    # PyTorch's threads would spin after each of its operators, on the cores that ours need next.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            _app(
                [*map(_as_path, sys.argv[1:] if arguments is None else arguments)],
                prog_name="backlit",
            )
        except Exception as error:
            if not _is_for_the_user(error):
                raise
            sys.exit(f"error: {str(error) or 'out of memory'}")


def _as_path(word: str) -> str:
    """A file whose name begins with a dash is not a run of short options."""
    is_file = len(word) > 2 and word[0] == "-" != word[1] and os.path.exists(word)
    return os.path.join(os.curdir, word) if is_file else word


def _is_for_the_user(error: Exception) -> bool:
    from torch import OutOfMemoryError

    from backlit.io import FileError

    kinds = (ArgumentError, FileError, FloatingPointError, OSError, MemoryError, OutOfMemoryError)
    # PyTorch has no class for running out of memory on the CPU.
    return isinstance(error, kinds) or "DefaultCPUAllocator" in str(error)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from backlit.fit import ranks

    if ranks.rank() == 0:
        print(f"warning: {message}", file=sys.stderr)
