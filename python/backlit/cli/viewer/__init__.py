"""The viewer: a page that moves a camera, and a server that has backlit draw what that sees."""

from backlit.cli.viewer.live import showing_fit
from backlit.cli.viewer.server import serving
from backlit.cli.viewer.session import Session
from backlit.cli.viewer.sources import FileSource

__all__ = ["FileSource", "Session", "serving", "showing_fit"]
