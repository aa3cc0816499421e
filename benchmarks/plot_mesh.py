"""Draws the picture in docs/benchmarks.md: `python benchmarks/plot_mesh.py FIGURES.json OUT.png`.

The figures come from `benchmarks/mesh.py --json`. This needs matplotlib.
"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

PANELS = {"raster": "Rasterizing, forward", "step": "All four operators, forward and backward"}
COLORS = {"backlit": "#e8590c", "nvdiffrast": "#495057", "drtk": "#74a9cf"}


def main(source: str, picture: str) -> None:
    rows = [
        row for row in json.loads(Path(source).read_text())["rows"] if "/" not in row["workload"]
    ]
    figure, panels = pyplot.subplots(1, 2, figsize=(10, 3.4), sharey=True, layout="constrained")
    for panel, (stage, title) in zip(panels, PANELS.items(), strict=True):
        for library, color in COLORS.items():
            chosen = [row for row in rows if (row["stage"], row["library"]) == (stage, library)]
            if chosen:
                times, names = ([row[key] for row in chosen] for key in ("device", "workload"))
                panel.plot(times, names, "o", color=color, label=library)
        panel.set(title=title, xscale="log", xlabel="device time, ms")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(alpha=0.3)
    panels[0].invert_yaxis()
    panels[0].legend()
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
