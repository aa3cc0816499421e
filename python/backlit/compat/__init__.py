"""Drop-ins for nvdiffrast, gsplat, Inria's Gaussian rasterizer, the MVP raymarcher and EVER."""

import importlib.util
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

from backlit.compat._names import PEER_MODULES, PEER_PACKAGES, PEER_VERSIONS

if TYPE_CHECKING:
    from importlib.metadata import Distribution, DistributionFinder

__all__ = ["install"]


def install() -> None:
    """Makes the peers' own import names resolve to the drop-ins, even if a peer is installed.

    Call it before the program imports any of them. Nothing is imported until the program asks.
    """
    if any(isinstance(finder, _DropInFinder) for finder in sys.meta_path):
        return
    if loaded := sorted({*PEER_MODULES, *PEER_PACKAGES} & sys.modules.keys()):
        raise RuntimeError(f"backlit.compat.install() must come before `import {loaded[0]}`")
    sys.meta_path[:0] = [_PackageFinder(), _DropInFinder()]
    sys.meta_path.append(_ParentFinder())


class _PackageFinder:
    """Gives each module of a drop-in package a second name, the peer's."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, dot, module = name.partition(".")
        if package not in PEER_PACKAGES:
            return None
        ours = importlib.util.find_spec(PEER_PACKAGES[package] + dot + module)
        return ours and ModuleSpec(name, self, origin=ours.origin, loader_state=ours.name)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


class _DropInFinder:
    """Serves each peer's module as a namespace that holds the drop-in's public names."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in PEER_MODULES and name not in PEER_VERSIONS:
            return None
        return ModuleSpec(name, self, is_package=_is_parent(name))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in PEER_VERSIONS:
            vars(module)["__version__"] = PEER_VERSIONS[module.__name__]
        if module.__name__ in PEER_MODULES:
            drop_in = importlib.import_module(PEER_MODULES[module.__name__])
            vars(module).update({name: getattr(drop_in, name) for name in drop_in.__all__})
            vars(module)["__all__"] = list(drop_in.__all__)

    def find_distributions(self, context: "DistributionFinder.Context") -> Iterator["Distribution"]:
        """Answers only when asked by name: pip must not list a peer as if it could remove it."""
        name = re.sub(r"[-_.]+", "_", context.name or "").lower()
        if name in PEER_VERSIONS:
            from backlit.compat._distribution import PeerDistribution

            yield PeerDistribution(name, PEER_VERSIONS[name])


class _ParentFinder:
    """Supplies the packages above a peer's module, where the program has none of that name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, None, is_package=True) if _is_parent(name) else None


def _is_parent(name: str) -> bool:
    return any(module.startswith(f"{name}.") for module in PEER_MODULES)
