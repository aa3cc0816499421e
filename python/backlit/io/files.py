"""Finding the files that other files name, and reading and writing files safely."""

import os
import stat
import unicodedata
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from secrets import token_hex

from backlit.io.errors import FileError, blaming, warn

# On Windows these lead to other machines and to devices, and even asking whether a file exists
# there makes a connection.
_NOT_LOCAL = ("//", "/??/")


class Inputs:
    """The files that a command has read or that those name, by whatever path they are reached."""

    def __init__(self) -> None:
        self._paths: dict[tuple[int, int], Path] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Gathers all that passes `find` or `size_of`, and has `replacing` refuse it."""
        token = _recording.set(self)
        try:
            yield
        finally:
            _recording.reset(token)

    def add(self, path: Path) -> None:
        if identity := _identity(path):
            self._paths[identity] = path

    def __iter__(self) -> Iterator[Path]:
        return iter(self._paths.values())

    def __contains__(self, path: Path) -> bool:
        # A new file can have the inode of one that has since been deleted.
        identity = _identity(path)
        return identity in self._paths and identity == _identity(self._paths[identity])

    def protect(self, path: Path) -> None:
        if path in self:
            raise FileError(path, "is one of this command's inputs; choose another output")


_recording: ContextVar[Inputs | None] = ContextVar("recording", default=None)


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _noted(path: Path) -> Path:
    if inputs := _recording.get():
        inputs.add(path)
    return path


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
    return _noted(path) if os.path.isfile(path) else None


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
        status = _noted(path).stat()
    if not stat.S_ISREG(status.st_mode):
        raise FileError(path, "is not an ordinary file")
    return status.st_size


def read_bytes(path: Path) -> bytes:
    size = size_of(path)  # What the kernel makes up as it is read claims no size, and gives none.
    with blaming(path), path.open("rb") as file:
        return file.read(size)


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 survive, so that a file name in another encoding is still found."""
    text = str(read_utf8(path), "utf-8", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_utf8(path: Path) -> memoryview:
    """A text's bytes, after any byte-order mark."""
    data = read_bytes(path)
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise FileError(path, "is UTF-16 text; save it as UTF-8")
    return memoryview(data)[len(BOM_UTF8) * data.startswith(BOM_UTF8) :]


def warn_of_open_end(path: Path) -> None:
    """For text whose writers end each line: nothing else shows a cut in its last word."""
    warn(path, "does not end in a line break, so its last line may have been cut short")


def require_replaceable(path: Path) -> None:
    """Refuses an output that is an input, or that is there and is no ordinary file."""
    if inputs := _recording.get():
        inputs.protect(path)
    if os.path.exists(path) and not os.path.isfile(path):
        raise FileError(path, "is a folder" if path.is_dir() else "is not an ordinary file")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which then takes the place of `path` whole or not at all."""
    require_replaceable(path)
    # The name keeps its suffix, and stays short enough for the file system.
    partial = path.with_name(f".partial-{token_hex(4)}-{path.name[-48:]}")
    with blaming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            flush(partial)
            partial.replace(path)
        except OSError as error:
            if error.filename not in (None, partial, str(partial)):
                raise
            raise FileError(path, f"cannot be written: {error.strerror or error}") from error
        except FileError as error:
            if error.args[0] != partial:
                raise
            raise FileError(path, error.args[1]) from error
        finally:
            with suppress(OSError):
                partial.unlink()


def flush(path: Path) -> None:
    """Waits until a file is on the disk, so that a crash cannot leave its new name empty."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
