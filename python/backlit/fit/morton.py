"""Points along the Z curve (Morton 1966), where neighbours in the order are near in space."""

import torch
from torch import Tensor
from torch.nn.functional import pad

_BITS = 10
#: How far a search for the nearest points looks along the curve, each way.
_REACH = 24


def morton_order(points: Tensor) -> Tensor:
    """The rows of points [P, 3] in that order."""
    # Cells are even in rank, so that a far background leaves the subject its share of them.
    cells = points.argsort(dim=0, stable=True).argsort(0) * 2**_BITS // len(points)
    bits = torch.arange(_BITS, device=points.device)
    spread = (torch.arange(2**_BITS, device=points.device)[:, None] >> bits & 1) << 3 * bits
    return (spread.sum(-1)[cells] << bits[:3]).sum(-1).argsort(stable=True)


def spacing(points: Tensor) -> Tensor:
    """About the root mean square distance to their three nearest, of points in Morton order."""
    padded = pad(points, (0, 0, _REACH, _REACH), value=torch.inf)
    squares = (padded.unfold(0, 2 * _REACH + 1, 1) - points[..., None]).square().sum(1)
    return (squares.topk(4, largest=False).values.nan_to_num(posinf=0).sum(-1) / 3).sqrt()
