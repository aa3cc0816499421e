"""A fit's folder. One fit at a time works in it, and replaces only what a fit wrote there.

New files wait in a hidden folder, and move in together once all are whole. A manifest has the
checksums of the fit's files, which tell them from the user's files of the same names.
"""

import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from backlit.fit.checkpoint import read_checkpoint
from backlit.io.errors import FileError, blaming, check_version
from backlit.io.files import Inputs, flush, read_text, replacing
from backlit.io.formats import SCENE_FILES
from backlit.io.framing import FRAMING_SUFFIX
from backlit.io.images import picture_size

CHECKPOINT, METRICS = "checkpoint.safetensors", "metrics.json"
PREVIEW, LOSS_PLOT, CAMERAS = "preview.png", "loss.png", "cameras.json"

_MANIFEST, _LOCK, _PENDING = ".backlit-manifest.json", ".backlit-lock", ".backlit-pending"
_VERSION = 1
# Stands for any contents: nobody edits a checkpoint, and a damaged one must be replaceable.
_ANY = "*"
_PICTURE_WIDTHS = {PREVIEW: 1200, LOSS_PLOT: 800}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        #: What is put here moves in at the end of the next `writing`.
        self.pending = path / _PENDING
        #: What the fit has read, and so must leave alone even if an earlier fit wrote it.
        self.inputs = Inputs()
        self._checksums = _read_manifest(path)

    @staticmethod
    @contextmanager
    def locked(path: Path) -> Iterator["Folder"]:
        """Makes the folder if need be, and takes it away again if it stays empty."""
        with ExitStack() as cleanup:
            with blaming(path):
                for new in reversed([each for each in (path, *path.parents) if not each.exists()]):
                    cleanup.callback(_remove_if_empty, new)
                path.mkdir(parents=True, exist_ok=True)
                try:
                    cleanup.enter_context(FileLock(path / _LOCK, blocking=False))
                except Timeout:
                    raise FileError(path, "is in use by a fit that is still running") from None
                cleanup.callback(_unlock, path)
                shutil.rmtree(path / _PENDING, ignore_errors=True)  # A killed fit leaves its own.
                (path / _PENDING).mkdir()
            yield Folder(path)

    @property
    def files(self) -> list[str]:
        """The names, below the folder, of the files that a fit wrote and that are still there."""
        return [name for name in self._checksums if (self.path / name).exists()]

    def destination(self, file: Path) -> Path:
        """Where a file will be once what is pending has moved in."""
        pending, place = self.pending.resolve(), file.resolve()
        return self.path / place.relative_to(pending) if place.is_relative_to(pending) else file

    def require_writable(self, names: Iterable[str]) -> None:
        """Refuses files or folders that hold anything but a fit's own output."""
        for path in (self.path / name for name in names):
            for file in _files_below(path) if path.is_dir() else [path]:
                self.inputs.protect(file)
                if os.path.lexists(file) and not self._wrote(file):
                    cause = "has changed since the fit wrote it"
                    if self._name(file) not in self._checksums:
                        cause = "was not written by a fit"
                    raise FileError(file, f"{cause}; move it away, or choose another folder")

    @contextmanager
    def writing(self, obsolete: Iterable[str] = ()) -> Iterator[Path]:
        """Yields where to write. Those files then move in, and a fit's `obsolete` ones go."""
        try:
            yield self.pending
        except OSError as error:
            raise FileError(self.path, f"cannot be written: {error.strerror or error}") from error
        except FileError as error:
            file, cause = error.args
            raise FileError(self.path / Path(file).name, cause) from error
        self._commit(obsolete)

    def _commit(self, obsolete: Iterable[str]) -> None:
        with blaming(self.path):
            pending = {
                file.relative_to(self.pending).as_posix(): file
                for file in _files_below(self.pending)
            }
            self.require_writable(pending)
            gone = {*obsolete} - pending.keys()
            for file in pending.values():
                flush(file)
            new = {name: [_checksum(file)] for name, file in pending.items()}
            final = {name: each for name, each in self._checksums.items() if name not in gone} | new

            # Wherever this is cut short, the manifest knows each file, be it old or new.
            old = self._checksums
            self._write_manifest(
                {name: old.get(name, []) + new.get(name, []) for name in old | new}
            )
            # The metrics mark a fit as finished, so they are the first to go and the last to come.
            for name in sorted(gone, key=lambda name: name != METRICS):
                self._remove(self.path / name)
            for name in sorted(pending, key=lambda name: (name == METRICS, name == CHECKPOINT)):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                pending[name].replace(self.path / name)
            self._write_manifest(final)

    def _remove(self, file: Path) -> None:
        if file.exists() and file not in self.inputs and self._wrote(file):
            file.unlink()
            for parent in file.relative_to(self.path).parents[:-1]:
                _remove_if_empty(self.path / parent)

    def _wrote(self, file: Path) -> bool:
        known = self._checksums.get(self._name(file))
        return bool(known and file.is_file() and (_ANY in known or _checksum(file) in known))

    def _name(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()

    def _write_manifest(self, checksums: dict[str, list[str]]) -> None:
        with replacing(self.path / _MANIFEST) as file:
            file.write_text(json.dumps({"version": _VERSION, "crc32": checksums}))
        self._checksums = checksums


def _read_manifest(folder: Path) -> dict[str, list[str]]:
    if not (path := folder / _MANIFEST).exists():
        return {name: [_checksum(folder / name)] for name in _files_without_manifest(folder)}
    with blaming(path):
        manifest = json.loads(read_text(path))
        check_version(manifest["version"], _VERSION)
        checksums = {name: list(each) for name, each in dict(manifest["crc32"]).items()}
    # The folder may come from anyone, and what the manifest lists may be deleted.
    inside = folder.resolve()
    return {
        name: each
        for name, each in checksums.items()
        if (folder / name).parent.resolve().is_relative_to(inside) and not Path(name).anchor
    }


def _files_without_manifest(folder: Path) -> list[str]:
    """A fit of release 0.1.0, or a copy without hidden files, is told by its own contents."""

    def keys(name: str) -> set[str]:
        with suppress(FileError), blaming(name):
            return set(json.loads(read_text(folder / name)))
        return set()

    def width(name: str) -> int:
        with suppress(FileError):
            return picture_size(folder / name)[0]
        return 0

    is_finished = keys(METRICS) >= {"version", "psnr", "ssim", "steps", "primitives", "seconds"}
    scenes = list(SCENE_FILES.values())
    try:
        scenes = [SCENE_FILES[read_checkpoint(folder / CHECKPOINT, "cpu").options["kind"]]]
    except FileError:
        if not is_finished:
            return []
    scenes = [name for name in scenes if (folder / name).is_file()]
    newest = sorted(scenes, key=lambda name: (folder / name).stat().st_mtime)[-1:]
    names = [CHECKPOINT, *newest, *(f"{name}{FRAMING_SUFFIX}" for name in newest)]
    names += [name for name, usual in _PICTURE_WIDTHS.items() if width(name) == usual]
    names += [METRICS] * is_finished + [CAMERAS] * ("backlit_version" in keys(CAMERAS))
    return [name for name in names if (folder / name).is_file()]


def _checksum(file: Path) -> str:
    if file.name == CHECKPOINT:
        return _ANY
    checksum = 0
    with blaming(file), file.open("rb") as stream:
        for block in iter(partial(stream.read, 2**20), b""):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def _files_below(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if not path.is_dir())


def _unlock(folder: Path) -> None:
    shutil.rmtree(folder / _PENDING, ignore_errors=True)
    with suppress(OSError):  # Windows cannot remove an open file.
        (folder / _LOCK).unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
