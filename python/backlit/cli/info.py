"""`backlit info`"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from backlit import _core
from backlit.cli.options import PlyConvention


def info(
    path: Annotated[Path | None, typer.Argument(help="A scene file, a capture or a fit.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    ply_convention: PlyConvention = None,
) -> None:
    """Show the version and back ends, or what a file or capture holds."""
    if path is None:
        facts = _installation()
    else:
        from backlit.io.summary import describe

        facts = describe(path, ply_convention)
    if as_json:
        print(json.dumps(facts))
        return
    width = max(map(len, facts))
    for name, value in facts.items():
        if name == "bounds":
            value = " to ".join("({:.4g}, {:.4g}, {:.4g})".format(*corner) for corner in value)
        print(f"{name:{width}}  {', '.join(value) if isinstance(value, list) else value}")


def _installation() -> dict[str, Any]:
    import torch

    from backlit.scene.defaults import why_no_cuda

    facts = {
        "version": _core.VERSION,
        "backends": ["cpu", "cuda"] if _core.CUDA_VERSION else ["cpu"],
        "cpu": f"{torch.get_num_threads()} threads, {_core.CPU_INSTRUCTIONS}",
        "cuda": f"unusable: {why}" if (why := why_no_cuda()) else torch.cuda.get_device_name(),
        "torch": str(torch.__version__),
    }
    if _core.CUDA_VERSION:
        facts["cuda_build"] = f"CUDA {_core.CUDA_VERSION} for {_core.CUDA_ARCHITECTURES}"
    return facts
