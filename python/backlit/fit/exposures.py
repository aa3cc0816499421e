"""The exposure and white balance of each training photo."""

from itertools import combinations_with_replacement

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from backlit.fit.adam import Adam

_DEGREE = 3
# The root mean square of the gains' logarithms. Captures at a steady exposure show up to half this.
_LEAST_FLICKER = 0.04


class Exposures(Adam):
    """A gain for each channel of each photo, which takes up how it differs from those nearby.

    A camera that exposes automatically does so by what it sees, and so would from a new viewpoint.
    That trend belongs in the scene's harmonics: taken out, it would be missing from every new view.
    """

    def __init__(self, directions: Tensor) -> None:
        """`directions` [N, 3] lead from the scene to the cameras."""
        super().__init__({"gains": directions.new_ones(len(directions), 3)})
        axes = pad(normalize(directions.cpu().double(), dim=-1), (1, 0), value=1).unbind(-1)
        terms = combinations_with_replacement(axes, _DEGREE)
        polynomials = torch.stack([torch.stack(term).prod(0) for term in terms], -1)
        basis, sizes, _ = torch.linalg.svd(polynomials, full_matrices=False)
        #: [N, K], orthonormal: the changes from photo to photo that harmonics can show.
        self._trends = basis[:, sizes > 1e-3 * sizes[0]].to(directions)

    def gains(self, photos: Tensor) -> Tensor:
        return self["gains"].index_select(0, photos)

    @torch.no_grad()
    def leave_trend_to_scene(self) -> None:
        stops, trends = self["gains"].log()[:, None], self._trends[..., None]
        self["gains"].div_((trends * (trends * stops).sum(0)).sum(1).exp())

    @torch.no_grad()
    def drop_if_slight(self) -> None:
        """Where the exposure is steady, gains only take up errors that the scene should mend."""
        flicker = self["gains"].log().square().mean().sqrt()
        self["gains"].masked_fill_(flicker < _LEAST_FLICKER, 1)
