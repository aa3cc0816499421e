"""`backlit fit`"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from backlit.cli.options import DEFAULT_HOST, DEFAULT_PORT, Device, Host, Port
from backlit.cli.progress import progress_bar, stage_bars

if TYPE_CHECKING:
    from backlit.fit.run import Run

_DEFAULT_KIND = "gaussians"
_BY_KIND = "by kind"


def fit(
    what: Annotated[
        list[str],
        Argument(
            metavar="[KIND] SOURCE",
            help="What to fit: gaussians (the default), ellipsoids, mesh or volumes. "
            "Then what to fit it to: photos, a video, a capture, or a mesh file.",
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the results.")],
    steps: Annotated[int | None, Option(help="Steps in all.", show_default=_BY_KIND)] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the folder's checkpoint.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the folder's fit.")] = False,
    batch: Annotated[
        int | None, Option(help="Views a step, over all ranks.", show_default=_BY_KIND)
    ] = None,
    size: Annotated[
        int | None, Option(help="The side of a mesh file's pictures.", show_default="512")
    ] = None,
    downscale: Annotated[
        float | None,
        Option(help="Make the photos this many times smaller.", show_default="to 1600 pixels"),
    ] = None,
    masks: Annotated[
        Literal["ignore", "object", "none"] | None,
        Option(
            help="Whether black in a mask is to be left out, is empty space, or means nothing.",
            show_default="ignore for mask files, object for alpha",
        ),
    ] = None,
    train_all: Annotated[
        bool, Option("--train-all", help="Train on every photo, and hold none out.")
    ] = False,
    max_primitives: Annotated[
        int | None, Option(help="The most splats, triangles or boxes.", show_default=_BY_KIND)
    ] = None,
    box: Annotated[
        str | None,
        Option(
            metavar="X,Y,Z,X,Y,Z|SCENE",
            help="What a mesh or volumes are to hold, without masks: two corners, or a fit of the "
            "same capture that was cropped in the viewer.",
            show_default="what the photos look at",
        ),
    ] = None,
    refine_poses: Annotated[
        bool, Option("--refine-poses", help="Optimise the training cameras too.")
    ] = False,
    deterministic: Annotated[
        bool, Option("--deterministic", help="Give the same bits every time, more slowly.")
    ] = False,
    view: Annotated[bool, Option("--view", help="Show the fit live in the browser.")] = False,
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    device: Device = None,
    seed: Annotated[int | None, Option(help="Seeds all that is random.", show_default="0")] = None,
) -> None:
    """Fit a scene to photographs, or to pictures of a mesh."""
    import backlit.fit

    if len(what) > 2:
        raise BadParameter(f"takes one SOURCE, but got {len(what) - 1}; quote a name with spaces")
    kind, source = what if len(what) == 2 else (_DEFAULT_KIND, *what)
    with ExitStack() as viewer:
        show = None
        if view:
            from backlit.cli.viewer import showing_fit

            show = viewer.enter_context(showing_fit(output, device, host, port))
        with _advice_on_stopping(), stage_bars() as stages, progress_bar() as progress:

            def watch(run: "Run") -> None:
                progress(run)
                if show is not None:
                    show(run)

            metrics = backlit.fit.fit(
                kind,
                source,
                output,
                steps=steps,
                batch=batch,
                seed=seed,
                size=size,
                downscale=downscale,
                masks=masks,
                train_all=train_all or None,
                max_primitives=max_primitives,
                box=None if box is None else _corners_or_path(box),
                refine_poses=refine_poses or None,
                deterministic=deterministic or None,
                device=device,
                resume=resume,
                overwrite=overwrite,
                watch=watch,
                stages=stages,
                announce=_print_plan,
            )
        if metrics:
            _print_result(output, metrics)


def _corners_or_path(text: str) -> list[float] | Path:
    try:
        return [float(number) for number in text.split(",")] if "," in text else Path(text)
    except ValueError:
        return Path(text)


@contextmanager
def _advice_on_stopping() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        print("interrupted; --resume goes on from the last checkpoint", file=sys.stderr)
        raise


def _print_result(output: Path, metrics: Mapping[str, Any]) -> None:
    summary = "{psnr:.2f} dB and SSIM {ssim:.3f} {on}, {primitives} primitives, {seconds:.0f} s"
    on = "held out" if metrics["held_out"] else "on photos it was trained on"
    if "coverage" in metrics:
        on += f", over the {metrics['coverage']:.0%} of them that it covers"
    print(f"{output}: {summary.format(on=on, **metrics)}", flush=True)


def _print_plan(plan: Mapping[str, str]) -> None:
    print(*(f"{topic:<7} {words}" for topic, words in plan.items()), sep="\n", flush=True)
