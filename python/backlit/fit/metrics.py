"""How alike two pictures are.

Pictures are [N, H, W, C], from 0 to 1. A mask is [N, H, W], and 0 at the pixels that do not count.
"""

from torch import Tensor

from backlit.torch._autograd import apply


def psnr(image: Tensor, reference: Tensor, mask: Tensor | None = None) -> Tensor:
    """Peak signal-to-noise ratio in decibels, averaged over the pictures; 100 for equal ones."""
    return -10 * _means((image - reference).square(), mask).clamp(min=1e-10).log10().mean()


def ssim(image: Tensor, reference: Tensor, mask: Tensor | None = None) -> Tensor:
    """Mean structural similarity (Wang et al. 2004), in every 11x11 Gaussian window that fits.

    With a mask, ignored pixels are black in both pictures, and a window counts as its centre does.
    """
    if mask is not None:
        image, reference = image * mask[..., None], reference * mask[..., None]
    windows = apply("ssim", {"image": image, "reference": reference}, {})["similarity"]
    if mask is None:
        return windows.mean()
    for axis in (1, 2):
        mask = mask.narrow(axis, (mask.shape[axis] - windows.shape[axis]) // 2, windows.shape[axis])
    return 1 - _means(1 - windows, mask).mean()


def _means(errors: Tensor, mask: Tensor | None) -> Tensor:
    """[N]: each picture's mean over the pixels that count, or 0 if none does."""
    if mask is None:
        return errors.mean((1, 2, 3))
    return (errors.mean(-1) * mask).sum((1, 2)) / mask.sum((1, 2)).clamp(min=1)
