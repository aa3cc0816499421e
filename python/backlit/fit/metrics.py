"""How alike two pictures are. Pictures are [N, H, W, C], from 0 to 1."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d


def psnr(image: Tensor, reference: Tensor) -> Tensor:
    """Peak signal-to-noise ratio in decibels, averaged over the pictures; 100 for equal ones."""
    return -10 * (image - reference).square().mean((1, 2, 3)).clamp(min=1e-10).log10().mean()


def ssim(image: Tensor, reference: Tensor) -> Tensor:
    """Mean structural similarity (Wang et al. 2004), in every 11x11 Gaussian window that fits."""
    side = min(11, *image.shape[1:3])
    taps = torch.arange(side, dtype=image.dtype, device=image.device) - (side - 1) / 2
    taps = (-0.5 * (taps / 1.5) ** 2).softmax(0)

    x, y = image.movedim(-1, 1), reference.movedim(-1, 1)
    moments = torch.cat([x, y, x * x + y * y, x * y], 1)
    channels = moments.shape[1]
    for shape in ((side, 1), (1, side)):
        moments = conv2d(moments, taps.view(shape).expand(channels, 1, *shape), groups=channels)
    mean_x, mean_y, squares, product = moments.chunk(4, 1)

    c1, c2 = 0.01**2, 0.03**2
    means, square_means = mean_x * mean_y, mean_x**2 + mean_y**2
    luminance = (2 * means + c1) / (square_means + c1)
    structure = (2 * (product - means) + c2) / (squares - square_means + c2)
    return (luminance * structure).mean()
