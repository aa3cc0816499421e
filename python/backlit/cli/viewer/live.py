"""`backlit fit --view`"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from backlit.cli.viewer.server import serving
from backlit.cli.viewer.session import Session
from backlit.cli.viewer.sources import FitSource
from backlit.fit import ranks
from backlit.fit.run import Run
from backlit.scene.defaults import default_device


@contextmanager
def showing_fit(
    directory: Path, device: str | None, host: str, port: int
) -> Iterator[Callable[[Run], None] | None]:
    """Yields the fit's `watch`. When the fit has ended, a page that is open goes on working."""
    ranks.join(default_device(device))
    if ranks.rank() > 0:
        yield None
        return
    session = Session(source := FitSource(directory))

    def watch(run: Run) -> None:
        source.run = run
        session.work()

    with serving(session, host, port) as address:
        print(f"Open {address}", flush=True)
        yield watch
        if session.has_page:
            source.finish()
            print("The fit is finished. Ctrl-C stops the viewer.", flush=True)
            session.work_until_interrupted()
