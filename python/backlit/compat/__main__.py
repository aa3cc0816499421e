"""`python -m backlit.compat SCRIPT ...` runs a program with the drop-ins in place of the peers."""

import os
import runpy
import sys
from pathlib import Path

from backlit.compat import install

_USAGE = "usage: python -m backlit.compat (SCRIPT | -m MODULE) [ARGUMENT ...]"


def _install_in_children() -> None:
    """Whichever way a process is started, it inherits the environment."""
    startup = str(Path(__file__).with_name("_startup"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.getenv("PYTHONPATH")]))


def _main(arguments: list[str]) -> None:
    install()
    _install_in_children()
    match arguments:
        case ["-m", module, *rest]:
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-h" | "--help"]:
            print(_USAGE)
        case [script, *_] if not script.startswith("-"):
            if not Path(script).exists():
                sys.exit(f"backlit.compat: {script}: no such file")
            # As `python SCRIPT` would have them.
            sys.argv = arguments
            sys.path[0] = str(Path(script).resolve().parent)
            runpy.run_path(script, run_name="__main__")
        case _:
            sys.exit(_USAGE)


if __name__ == "__main__":
    _main(sys.argv[1:])
