"""Drop-ins for nvdiffrast, the MVP raymarcher and EVER."""

import importlib
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType

from backlit.compat._names import PEER_MODULES, PEER_VERSIONS

__all__ = ["install"]


def install() -> None:
    """Makes the peers' own import names resolve to the drop-ins, even if a peer is installed.

    Call it before the program imports any of them. Nothing is imported until the program asks.
    """
    if any(isinstance(finder, _DropInFinder) for finder in sys.meta_path):
        return
    if loaded := sorted(PEER_MODULES.keys() & sys.modules.keys()):
        raise RuntimeError(f"backlit.compat.install() must come before `import {loaded[0]}`")
    sys.meta_path.insert(0, _DropInFinder())
    sys.meta_path.append(_ParentFinder())


class _DropInFinder:
    """Serves each peer's module as a namespace that holds the drop-in's public names."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in PEER_MODULES and name not in PEER_VERSIONS:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=_is_parent(name))  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in PEER_VERSIONS:
            vars(module)["__version__"] = PEER_VERSIONS[module.__name__]
            return
        drop_in = importlib.import_module(PEER_MODULES[module.__name__])
        vars(module).update({name: getattr(drop_in, name) for name in drop_in.__all__})
        vars(module)["__all__"] = list(drop_in.__all__)


class _ParentFinder:
    """Supplies the packages above a peer's module, where the program has none of that name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not _is_parent(name):
            return None
        return importlib.machinery.ModuleSpec(name, None, is_package=True)


def _is_parent(name: str) -> bool:
    return any(module.startswith(f"{name}.") for module in PEER_MODULES)
