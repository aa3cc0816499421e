"""Finding the files that other files name, and reading and writing files safely."""

import os
import stat
import unicodedata
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backlit.io.errors import FileError, blaming, warn

# On Windows these lead to other machines and to devices, and even asking whether a file exists
# there makes a connection.
_NOT_LOCAL = ("//", "/??/")


def find(folder: Path, name: str) -> Path | None:
    """The ordinary file `name` relative to `folder`, spelled with either slash and in any case.

    Every name that a file supplies goes through here.
    """
    name = name.replace("\\", "/")
    if name.startswith(_NOT_LOCAL):
        return None
    path = folder
    for part in Path(name).parts:
        if not os.path.exists(path / part):
            if (alike := _spelled_alike(path, part)) is None:
                return None
            part = alike
        path /= part
    return path if os.path.isfile(path) else None


def _spelled_alike(folder: Path, name: str) -> str | None:
    def folded(name: str) -> str:  # macOS stores accents apart from their letters.
        return unicodedata.normalize("NFC", name).lower()

    with suppress(OSError):
        wanted = folded(name)
        return min((each for each in os.listdir(folder) if folded(each) == wanted), default=None)
    return None


def size_of(path: Path) -> int:
    """The bytes in an ordinary file. A pipe or a device is refused: reading it might never end."""
    with blaming(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise FileError(path, "is not an ordinary file")
    return status.st_size


def read_bytes(path: Path) -> bytes:
    size = size_of(path)  # What the kernel makes up as it is read claims no size, and gives none.
    with blaming(path), path.open("rb") as file:
        return file.read(size)


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 survive, so that a file name in another encoding is still found."""
    data = read_bytes(path)
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise FileError(path, "is UTF-16 text; save it as UTF-8")
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").replace("\r", "\n")


def warn_of_open_end(path: Path) -> None:
    """For text whose writers end each line: nothing else shows a cut in its last word."""
    warn(path, "does not end in a line break, so its last line may have been cut short")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which then takes the place of `path` whole or not at all."""
    partial = path.with_name(f".partial-{path.name}")
    with blaming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
