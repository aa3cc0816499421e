"""How alike two pictures are. Pictures are [N, H, W, C], from 0 to 1."""

from torch import Tensor

from backlit._operators.ssim import SSIM
from backlit.torch._autograd import apply


def psnr(image: Tensor, reference: Tensor) -> Tensor:
    """Peak signal-to-noise ratio in decibels, averaged over the pictures; 100 for equal ones."""
    return -10 * (image - reference).square().mean((1, 2, 3)).clamp(min=1e-10).log10().mean()


def ssim(image: Tensor, reference: Tensor) -> Tensor:
    """Mean structural similarity (Wang et al. 2004), in every 11x11 Gaussian window that fits."""
    return apply(SSIM, {"image": image, "reference": reference}, {})["similarity"].mean()
