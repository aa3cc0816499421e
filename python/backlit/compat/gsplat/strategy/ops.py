"""Edits of a set of Gaussians, in place, that keep the optimizers' moments in step.

Each tensor in `state` has a row for each Gaussian, and a new Gaussian starts with its source's row.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from backlit.compat._covariances import covariances, rotate
from backlit.compat.gsplat.relocation import compute_relocation
from backlit.compat.gsplat.strategy.base import Optimizers, Parameters, State

# From Kerbl et al. (2023), section 5.2.
_SPLIT_SHRINK = 1.6

# From Kheradmand et al. (2024), equation 8: noise fades out steeply above this opacity.
_NOISE_OPACITY, _NOISE_STEEPNESS = 0.005, 100


@torch.no_grad()
def duplicate(params: Parameters, optimizers: Optimizers, state: State, mask: Tensor) -> None:
    """Appends a copy of each Gaussian in `mask`."""
    _regroup(params, optimizers, state, kept=_all_rows(params), copied=_rows(mask))


@torch.no_grad()
def split(
    params: Parameters,
    optimizers: Optimizers,
    state: State,
    mask: Tensor,
    revised_opacity: bool = False,
) -> None:
    """Replaces each Gaussian in `mask` by two smaller ones, at the end, placed by sampling it.

    With `revised_opacity` the two together are as opaque as it was (Rota Bulò et al., 2024).
    """
    kept = _rows(~mask)
    _regroup(params, optimizers, state, kept, copied=_rows(mask).repeat(2))
    means, scales, quats, opacities = (
        params[name][len(kept) :] for name in ("means", "scales", "quats", "opacities")
    )
    means += rotate(normalize(quats), scales.exp() * torch.randn_like(means))
    scales -= math.log(_SPLIT_SHRINK)
    if revised_opacity:
        # logit(1 − √(1 − o)), which stays finite where o rounds to 0 or 1.
        optical_depth = torch.nn.functional.softplus(opacities) / 2
        opacities.copy_(optical_depth + torch.log(-torch.expm1(-optical_depth)))


@torch.no_grad()
def remove(params: Parameters, optimizers: Optimizers, state: State, mask: Tensor) -> None:
    kept = _rows(~mask)
    _regroup(params, optimizers, state, kept, copied=kept[:0])


@torch.no_grad()
def reset_opa(params: Parameters, optimizers: Optimizers, state: State, value: float) -> None:
    """Lowers every opacity to at most `value`, which is not a logit, and clears their moments."""
    opacities = params["opacities"]
    opacities.clamp_(max=torch.tensor(value).logit().item())
    opacities.grad = None
    for moment in _moments(params, optimizers, "opacities").values():
        moment.zero_()


@torch.no_grad()
def relocate(
    params: Parameters,
    optimizers: Optimizers,
    state: State,
    mask: Tensor,
    binoms: Tensor,
    min_opacity: float = 0.005,
) -> None:
    """Makes each Gaussian in `mask` a copy of one of the others, drawn by opacity.

    The sources' moments are cleared, so that they stay while the copies' moments carry those off.
    """
    dead, live = _rows(mask), _rows(~mask)
    if len(dead) == 0 or len(live) == 0:
        return
    sources = _draw_and_share(params, live, len(dead), binoms, min_opacity)
    for name, parameter in params.items():
        parameter[dead] = parameter[sources]
        parameter.grad = None
        for moment in _moments(params, optimizers, name).values():
            moment[sources] = 0
    for rows in _tensors(state).values():
        rows[dead] = rows[sources]


@torch.no_grad()
def sample_add(
    params: Parameters,
    optimizers: Optimizers,
    state: State,
    n: int,
    binoms: Tensor,
    min_opacity: float = 0.005,
) -> None:
    """Appends `n` copies of Gaussians that are drawn by opacity."""
    kept = _all_rows(params)
    sources = _draw_and_share(params, kept, n, binoms, min_opacity)
    _regroup(params, optimizers, state, kept, copied=sources)


@torch.no_grad()
def inject_noise_to_position(
    params: Parameters, optimizers: Optimizers, state: State, scaler: float
) -> None:
    """Moves each nearly transparent Gaussian by `scaler` times its covariance times white noise."""
    means = params["means"]
    opacities = params["opacities"].sigmoid().view(-1, 1)
    gate = torch.sigmoid(_NOISE_STEEPNESS * (_NOISE_OPACITY - opacities))
    noise = torch.randn_like(means) * gate * scaler
    means += (covariances(normalize(params["quats"]), params["scales"].exp()) * noise[:, None]).sum(
        -1
    )


def _regroup(
    params: Parameters, optimizers: Optimizers, state: State, kept: Tensor, copied: Tensor
) -> None:
    """New parameters with the rows `kept`, and then the rows `copied`, whose moments are zero."""
    rows = torch.cat([kept, copied])
    for name, old in list(params.items()):
        new = torch.nn.Parameter(old[rows], requires_grad=old.requires_grad)
        if name in optimizers:
            optimizer = optimizers[name]
            moments = {key: m[rows] for key, m in _moments(params, optimizers, name).items()}
            for moment in moments.values():
                moment[len(kept) :] = 0
            optimizer.state[new] = optimizer.state.pop(old, {}) | moments
            for group in optimizer.param_groups:
                group["params"] = [new if each is old else each for each in group["params"]]
        params[name] = new
    state.update({key: tensor[rows] for key, tensor in _tensors(state).items()})


def _draw_and_share(
    params: Parameters, candidates: Tensor, count: int, binoms: Tensor, min_opacity: float
) -> Tensor:
    """Draws rows by opacity, and thins each so that with its copies it will look as it did."""
    logits, log_scales = params["opacities"], params["scales"]
    opacities = logits.flatten().sigmoid()

    # `torch.multinomial` stops at 2²⁴ rows, and only a running sum of integers is repeatable.
    ends = ((opacities[candidates].nan_to_num(0).double() * 2**30).long() + 1).cumsum(0)
    tickets = (torch.rand(count, dtype=torch.float64, device=ends.device) * ends[-1:]).long()
    drawn = candidates[torch.searchsorted(ends, tickets, right=True)]

    sources, copies = drawn.unique(return_counts=True)
    shared, scales = compute_relocation(
        opacities[sources], log_scales[sources].exp(), copies + 1, binoms
    )
    shared = shared.clamp(min_opacity, 1 - torch.finfo(shared.dtype).eps)
    logits[sources] = shared.logit().view(-1, *logits.shape[1:])
    log_scales[sources] = scales.log()
    return drawn


def _moments(params: Parameters, optimizers: Optimizers, name: str) -> dict[str, Tensor]:
    """The part of an optimizer's state that has the parameter's rows."""
    return _tensors(optimizers[name].state.get(params[name], {})) if name in optimizers else {}


def _tensors(state: State) -> dict[str, Tensor]:
    return {key: value for key, value in state.items() if torch.is_tensor(value) and value.ndim}


def _rows(mask: Tensor) -> Tensor:
    return mask.flatten().nonzero()[:, 0]


def _all_rows(params: Parameters) -> Tensor:
    any_parameter = next(iter(params.values()))
    return torch.arange(len(any_parameter), device=any_parameter.device)
