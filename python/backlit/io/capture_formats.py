"""Which reader of captures a path calls for."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

from backlit.io import llff
from backlit.io.arrays import on_the_host
from backlit.io.capture import Capture
from backlit.io.colmap import find_models, is_model_file, largest_model, read_colmap
from backlit.io.errors import FileError, blaming
from backlit.io.files import find
from backlit.io.origin import Origin
from backlit.io.transforms import find_transforms, read_transforms


@on_the_host()
def read_capture(path: str | PathLike[str], *, origin: Origin | None = None) -> Capture:
    """Reads a COLMAP model, a `transforms.json` or LLFF's poses, given the folder or the file.

    A capture that is far out is centred, and has an `origin`. To draw a scene through its cameras,
    pass the scene's.
    """
    if (read := _reader(Path(path))) is None:
        raise FileError(
            path, "neither is nor holds a transforms.json, a COLMAP model or a poses_bounds.npy"
        )
    return read(origin)


def is_capture(path: str | PathLike[str]) -> bool:
    return _reader(Path(path)) is not None


def _reader(path: Path) -> Callable[[Origin | None], Capture] | None:
    with blaming(path):
        path.stat()
    if not path.is_dir():
        if is_model_file(path):
            return partial(read_colmap, path)
        if path.suffix.lower() == ".json":
            return partial(read_transforms, [path])
        return partial(llff.read_llff, path) if path.name.lower() == llff.FILE_NAME else None
    if files := find_transforms(path):
        return partial(read_transforms, files)
    if models := find_models(path):
        return lambda origin: read_colmap(largest_model(models), origin)
    return partial(llff.read_llff, poses) if (poses := find(path, llff.FILE_NAME)) else None
