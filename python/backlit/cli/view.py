"""`backlit view`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from backlit.cli.options import (
    DEFAULT_HOST,
    DEFAULT_PORT,
    Device,
    Host,
    PlyConvention,
    Port,
    Seed,
    Up,
    up_vector,
)


def view(
    path: Annotated[Path, Argument(help="A scene file, or the folder of a fit, running or not.")],
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    up: Up = None,
    ply_convention: PlyConvention = None,
    device: Device = None,
    seed: Seed = 0,
) -> None:
    """Look round a scene in the browser, crop it, and take pictures and videos of it."""
    direction = up_vector(up)
    from backlit.cli.viewer import FileSource, Session, serving
    from backlit.scene.defaults import default_device

    session = Session(FileSource(path, default_device(device), ply_convention), direction)
    with serving(session, host, port) as address:
        print(f"Open {address} (Ctrl-C stops)", flush=True)
        session.work_until_interrupted()
