"""Scores a fitted scene on the held-out views, and draws how the fit went."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from backlit.fit.dataset import Dataset
from backlit.fit.metrics import psnr, ssim
from backlit.io.images import encode
from backlit.scene import Scene, render

_SHEET_VIEWS, _TILE, _CAPTION = 4, 400, 20
_ERROR_GAIN = 4


class Comparison(NamedTuple):
    name: str
    #: [H, W, 3] each, on the CPU.
    photo: Tensor
    image: Tensor
    psnr: float
    ssim: float
    #: The share of the photo's pixels, apart from those to ignore, that were compared.
    coverage: float


@torch.no_grad()
def compare(scene: Scene, dataset: Dataset, covered_only: bool = False) -> list[Comparison]:
    """Each held-out photo as it is, against what `backlit render` draws for its camera.

    Args:
        covered_only: for a scene that is one part of what the photos show. Only the pixels that it
            mostly covers count, and only the photos that have some, if any has.
    """
    comparisons = []
    for view in dataset.test:
        picture = view.picture()[None]
        photo = picture[..., :3] + (1 - picture[..., 3:]) * dataset.background
        drawn = render(scene, view.camera, supersample=scene.supersample)
        usable = view.weights()[None]
        if covered_only:
            image, mask = (
                drawn.color / drawn.alpha[..., None].clamp(min=0.5),
                usable * (drawn.alpha > 0.5),
            )
        else:
            image, mask = drawn.over(dataset.background), usable
        image, coverage = image.clamp(0, 1), float(mask.sum() / usable.sum().clamp(min=1))
        image, photo = image * mask[..., None], photo * mask[..., None]
        scores = float(psnr(image, photo, mask)), float(ssim(image.double(), photo.double(), mask))
        comparisons.append(Comparison(view.name, photo[0].cpu(), image[0].cpu(), *scores, coverage))
    if covered_only:
        return [each for each in comparisons if each.coverage > 0] or compare(scene, dataset)
    return comparisons


def contact_sheet(comparisons: Sequence[Comparison]) -> Image.Image:
    """Rows of photo, render and error, for a few views spread over the held-out ones."""
    rows = []
    for each in comparisons[:: -(-len(comparisons) // _SHEET_VIEWS)]:
        error = _ERROR_GAIN * (each.image - each.photo).abs().amax(-1, keepdim=True)
        heat = 3 * error - torch.arange(3)  # From black through red and yellow to white.
        rendered = f"render: {each.psnr:.2f} dB"
        rows.append(
            [(each.name, each.photo), (rendered, each.image), (f"error x{_ERROR_GAIN}", heat)]
        )
    return captioned_grid(rows)


def captioned_grid(rows: Sequence[Sequence[tuple[str, Tensor]]]) -> Image.Image:
    """Pictures [H, W, 3] at one width, each under its caption."""
    heights = [max(1, _TILE * row[0][1].shape[0] // row[0][1].shape[1]) for row in rows]
    sheet = Image.new("RGB", (_TILE * len(rows[0]), sum(heights) + _CAPTION * len(rows)), "white")
    top = 0
    for row, height in zip(rows, heights, strict=True):
        for column, (caption, picture) in enumerate(row):
            ImageDraw.Draw(sheet).text(
                (column * _TILE + 4, top + 3), caption, "black", font_size=13
            )
            sheet.paste(encode(picture).resize((_TILE, height)), (column * _TILE, top + _CAPTION))
        top += _CAPTION + height
    return sheet


def loss_plot(losses: Tensor) -> Image.Image:
    """Each step's loss on a logarithmic axis, under the mean of each hundredth of the fit."""
    width, height, margin = 800, 400, 56
    values = losses.clamp(min=1e-12).log10().cpu().numpy()
    low, high = values.min() - 0.02, values.max() + 0.02
    points = np.stack(
        [
            np.linspace(margin, width - margin, len(values)),
            np.interp(values, [low, high], [height - margin, margin / 2]),
        ],
        -1,
    )
    plot = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(plot)
    for share in np.linspace(0, 1, 5):
        x, y = (
            margin + share * (width - 2 * margin),
            height - margin - share * (height - 1.5 * margin),
        )
        draw.line([margin, y, width - margin, y], "gainsboro")
        draw.text(
            (margin - 6, y), f"{10 ** (low + share * (high - low)):.3g}", "black", anchor="rm"
        )
        draw.text((x, height - margin + 8), f"{share * len(values):.0f}", "black", anchor="mt")
    draw.text((width / 2, height - 20), "loss by step", "black", anchor="mm", font_size=13)
    means = [part.mean(0) for part in np.array_split(points, min(100, len(points)))]
    draw.line(points.ravel().tolist(), "lightsteelblue")
    draw.line(np.ravel(means).tolist(), "navy", width=2)
    return plot
