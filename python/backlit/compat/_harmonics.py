"""Bare sums of spherical harmonics, as the splatting peers have them."""

from torch import Tensor

from backlit._core import ArgumentError
from backlit._operators.ellipsoids import CONSTANT_HARMONIC
from backlit.compat._errors import renamed
from backlit.torch._autograd import apply


def sum_harmonics(function: str, directions: Tensor, coefficients: Tensor, degree: int) -> Tensor:
    """[N, P, 3], for `directions` [N, P, 3] of any length and `coefficients` [P, K, 3]."""
    used, stored = (degree + 1) ** 2, coefficients.shape[1]
    if not 0 <= degree <= 4 or used > stored:
        raise ArgumentError(
            f"{function}: the degree must be from 0 to 4, with (degree + 1)² coefficients or more, "
            f"but is {degree} with {stored}"
        )
    if stored not in (1, 4, 9, 16, 25):
        coefficients = coefficients[:, :used]
    inputs = {"directions": directions, "features": coefficients}
    try:
        shaded = apply("shade_ellipsoids", inputs, {"degree": degree, "softplus": False})
    except ArgumentError as error:
        raise renamed(error, {"directions": "dirs", "features": "coeffs"}, function) from None
    return CONSTANT_HARMONIC * shaded["shaded"][:, :, 0]
