"""Finding the files that other files name, and writing files safely."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 survive, so that a file name in another encoding is still found."""
    return path.read_text(encoding="utf-8-sig", errors="surrogateescape")


def find(folder: Path, name: str) -> Path | None:
    """The file `name` relative to `folder`, read as Windows would: either slash, and any case."""
    name = name.replace("\\", "/")
    if name.startswith("//"):  # On Windows this names another machine.
        return None
    path = folder
    for part in Path(name).parts:
        if not (path / part).exists() and path.is_dir():
            alike = (each.name for each in path.iterdir() if each.name.lower() == part.lower())
            part = min(alike, default=part)
        path = path / part
    return path if path.is_file() else None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which then takes the place of `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
