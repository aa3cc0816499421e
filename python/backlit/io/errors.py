"""How readers speak of a file: always in one line that begins with its name."""

from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from os import PathLike


class _AboutFile(Exception):
    def __init__(self, path: str | PathLike[str], cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        path, cause = self.args
        return f"{path}: {' '.join(cause.split())}"


class FileError(_AboutFile, ValueError):
    """A file that cannot be used, and why."""


class FileWarning(_AboutFile, UserWarning):
    """A file that could be used only in part, or approximately."""


@contextmanager
def blaming(path: str | PathLike[str]) -> Iterator[None]:
    """Turns what goes wrong while a file is parsed into a `FileError`."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(error.filename or path, error.strerror or str(error)) from error
    except JSONDecodeError as error:
        raise FileError(path, f"is truncated or not JSON: {error}") from error
    except KeyError as error:
        raise FileError(path, f"{error} is missing") from error
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise FileError(path, str(error)) from error
