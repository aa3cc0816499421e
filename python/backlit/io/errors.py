"""How readers speak of a file: always in one line that begins with its name."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath


class _AboutFile(Exception):
    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        # A cause may quote the file, which can hold anything: at any length, and terminal codes.
        path, cause = self.args
        cause = _printable(" ".join(cause.split()))
        if len(cause) > 300:
            cause = f"{cause[:150]}...{cause[-150:]}"
        return f"{_printable(fspath(path))}: {cause}"


class FileError(_AboutFile, ValueError):
    """A file that cannot be used, and why."""


class FileWarning(_AboutFile, UserWarning):
    """A file that could be used only in part, or approximately."""


def warn(path: str | PathLike[str], notice: str) -> None:
    warnings.warn(FileWarning(path, notice), stacklevel=2)


@contextmanager
def blaming(path: str | PathLike[str]) -> Iterator[None]:
    """Turns what goes wrong while a file is parsed into a `FileError`."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(error.filename or path, error.strerror or str(error)) from error
    except KeyError as error:
        raise FileError(path, f"{error} is missing") from error
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise FileError(path, str(error)) from error


def check_version(found: object, known: object) -> None:
    if str(found) != str(known):
        raise ValueError(f"has format version {found}; this backlit reads {known}")


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
