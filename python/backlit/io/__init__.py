"""Scenes, captures and pictures, from files and to them."""

from backlit.io.capture import Capture, Frame
from backlit.io.capture_formats import read_capture
from backlit.io.errors import FileError, FileWarning
from backlit.io.formats import read_mesh, read_scene
from backlit.io.images import read_image, write_image
from backlit.io.writers import write_scene

__all__ = [
    "Capture",
    "FileError",
    "FileWarning",
    "Frame",
    "read_capture",
    "read_image",
    "read_mesh",
    "read_scene",
    "write_image",
    "write_scene",
]
