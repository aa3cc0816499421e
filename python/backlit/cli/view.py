"""`backlit view`"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from backlit.cli.options import Device, PlyConvention, Seed, Up


def view(
    path: Annotated[Path, Argument(help="A scene file, or the folder of a fit, running or not.")],
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8080,
    up: Up = None,
    ply_convention: PlyConvention = None,
    device: Device = None,
    seed: Seed = 0,
) -> None:
    """Orbit a scene in the browser. It is drawn here, and read again whenever its file changes."""
    from backlit.cli.viewer import Viewer

    with Viewer((host, port), path, up, device, ply_convention) as viewer:
        print(f"Open http://{host}:{viewer.server_port}/ (Ctrl-C stops)", flush=True)
        with suppress(KeyboardInterrupt):
            viewer.serve_forever()
