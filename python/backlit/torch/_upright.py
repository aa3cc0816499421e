"""The one thing about clip positions that their numbers cannot tell."""

from torch import Tensor


class UprightPositions(Tensor):
    """Clip positions whose y points down, so that row 0 is the top of the picture.

    That mirrors every triangle, and a mirrored front face has just the numbers of a back face. So
    the type says it, for `cull_back_faces`. Slices and copies keep the type; operators drop it.
    """
