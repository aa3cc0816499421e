"""A PyTorch without the private names that backlit uses."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import torch

import backlit
from frontends import cases
from frontends.torch_case import TorchCase, assert_close

PACKAGE = Path(backlit.__file__).parent

# PyTorch itself needs these names, so only backlit is shown a module without them.
WITHOUT_PRIVATE_NAMES = """
import builtins, sys, types, torch
sys.path.insert(0, sys.argv[1])
refused = set()

class Public:
    def __init__(self, module):
        self.module = module

    def __getattr__(self, name):
        if name.startswith("_") and not name.startswith("__"):
            refused.add(name)
            raise AttributeError(name)
        found = getattr(self.module, name)
        return Public(found) if isinstance(found, types.ModuleType) else found

def public_import(name, scope=None, local=None, names=(), level=0, plain=builtins.__import__):
    module = plain(name, scope, local, names, level)
    if name.split(".")[0] != "torch" or not (scope or {}).get("__name__", "").startswith("backlit"):
        return module
    assert "._" not in name, name
    return Public(module)

builtins.__import__ = public_import
import backlit.torch, backlit.compat.nvdiffrast, backlit.scene
assert not refused, f"importing looks up {refused}"

from frontends import cases
from frontends.torch_case import TorchCase
torch.save(TorchCase(cases.CASES[4], sys.argv[2]).gradients(), sys.argv[3])
assert refused, "nothing was hidden"
"""


def test_backlit_imports_and_differentiates_without_them(device, tmp_path):
    arguments = [Path(__file__).parents[1], device, tmp_path / "gradients.pt"]
    subprocess.run([sys.executable, "-c", WITHOUT_PRIVATE_NAMES, *map(str, arguments)], check=True)
    assert_close(torch.load(arguments[-1]), TorchCase(cases.CASES[4], device).gradients())


def private_names_in(path):
    """Those that are reached from `torch`, or from a name that was imported from it."""
    nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
    roots, names = {"torch"}, []
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "torch":
            roots |= {alias.asname or alias.name for alias in node.names}
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    names += [ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)]
    ours = [name for name in names if name.split(".")[0] in roots]
    return [name for name in ours if re.match(r"[\w.]+\._[^_]", name)]


def test_one_file_holds_them_all():
    users = [path.name for path in PACKAGE.rglob("*.py") if private_names_in(path)]
    assert users == ["_internals.py"]
