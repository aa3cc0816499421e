"""Installs the drop-ins in each Python that starts with this folder on PYTHONPATH."""

import importlib.util
import os
import sys

sys.path.remove(os.path.dirname(__file__))

# A program may well start the Python of another environment.
if importlib.util.find_spec("backlit"):
    importlib.import_module("backlit.compat").install()

# Give way to the `sitecustomize` that this one hides. Python ignores the error if there is none.
del sys.modules["sitecustomize"]
importlib.import_module("sitecustomize")
