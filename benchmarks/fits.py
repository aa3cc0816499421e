"""Plots the held-out PSNR of fits against their seconds, and times their steps.

    python benchmarks/fits.py gaussians:CAPTURE mesh:MESH_FILE ... [--plot picture.png]

Each fit is a process of its own, as `backlit fit` is, and its seconds include loading. The default
fit comes first, and then `--shares` of its steps. Each figure is the median over the seeds. The
plot needs matplotlib.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from timing import measure

from backlit.fit import fit
from backlit.fit.run import Run

_TIMED_STEPS = 20


def fitted(kind: str, source: str, steps: int | None, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        options = ["-o", folder, "--seed", str(seed), *(["--steps", str(steps)] if steps else [])]
        command = [sys.executable, "-m", "backlit", "fit", kind, source, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        metrics: dict[str, Any] = json.loads((Path(folder) / "metrics.json").read_text())
    return metrics


def medians(kind: str, source: str, steps: int | None, seeds: int) -> dict[str, float]:
    runs = [fitted(kind, source, steps, seed) for seed in range(seeds)]
    keys = [
        k for k in ("steps", "psnr", "ssim", "coverage", "primitives", "seconds") if k in runs[0]
    ]
    figures = {key: round(statistics.median(run[key] for run in runs), 3) for key in keys}
    print(kind, source, json.dumps(figures), flush=True)
    return figures


def step_times(kind: str, source: str, steps: int) -> dict[str, float]:
    """In milliseconds, for steps at full size near the end of a fit."""
    figures: dict[str, float] = {}

    def watch(run: Run) -> None:
        def advance() -> None:
            for _ in range(_TIMED_STEPS):
                run.loop.advance()

        if run.loop.step == steps - 10 * _TIMED_STEPS:
            measured = measure(advance, torch.cuda.is_available(), 3)
            figures.update(
                {k: measured[k] / _TIMED_STEPS for k in measured.keys() & {"wall", "device"}}
            )

    with tempfile.TemporaryDirectory() as folder:
        fit(kind, source, folder, steps=steps, watch=watch)
    return figures


def plot(curves: dict[str, list[dict[str, float]]], picture: Path) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    for name, points in curves.items():
        axes.plot(
            *([each[key] for each in points] for key in ("seconds", "psnr")), "o-", label=name
        )
    axes.set(xlabel="seconds, with loading", ylabel="held-out PSNR, dB", xlim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(picture, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("fits", nargs="+", metavar="KIND:SOURCE")
    parser.add_argument("--shares", type=float, nargs="*", default=[0.25, 0.5, 2])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--step-times", type=int, metavar="STEPS", help="in a fit of so many")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()

    curves: dict[str, list[dict[str, float]]] = {}
    for kind, _, source in (each.partition(":") for each in arguments.fits):
        name = f"{kind}, {Path(source).stem}"
        usual = medians(kind, source, None, arguments.seeds)
        others = [
            medians(kind, source, round(share * usual["steps"]), arguments.seeds)
            for share in arguments.shares
        ]
        curves[name] = sorted([usual, *others], key=lambda each: each["steps"])
        if arguments.step_times:
            print(name, json.dumps(step_times(kind, source, arguments.step_times)), flush=True)
    if arguments.plot:
        plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
