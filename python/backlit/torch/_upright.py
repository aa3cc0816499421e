"""The one thing about clip positions that their numbers cannot tell: which way y points.

Turning a picture upright mirrors every triangle, and a mirrored front face has just the numbers of
a back face. So a camera labels the tensor. A subclass would follow copies too, but would spread to
all that is computed from it, and break `deepcopy`, `torch.load` and `torch.compile` there.
"""

from torch import Tensor

_LABEL = "backlit_y_down"


def label_upright(positions: Tensor) -> Tensor:
    setattr(positions, _LABEL, True)
    return positions


def is_upright(positions: Tensor) -> bool:
    """Whether these positions, or those of which they are a view, have the label."""
    return hasattr(positions, _LABEL) or hasattr(getattr(positions, "_base", None), _LABEL)
