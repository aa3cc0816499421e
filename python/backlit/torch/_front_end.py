"""The public functions, on PyTorch's tensors."""

import torch
from torch import Tensor

from backlit._operators import bvh
from backlit._operators.functions import Functions
from backlit.torch._autograd import apply
from backlit.torch._upright import is_upright


class TorchFunctions(Functions[Tensor]):
    library = torch
    apply = staticmethod(apply)

    def astype(self, array: Tensor, dtype: torch.dtype) -> Tensor:
        return array.to(dtype)

    def beside(self, array: Tensor | None, other: Tensor) -> Tensor | None:
        if isinstance(array, Tensor) and isinstance(other, Tensor):
            return array.to(other.device)
        return array

    def is_upright(self, positions: Tensor) -> bool:
        return is_upright(positions)


FUNCTIONS = TorchFunctions()


class Bvh(bvh.Bvh[Tensor]):
    __doc__ = bvh.Bvh.__doc__
    _front_end = FUNCTIONS
