"""What the strategies share."""

from dataclasses import dataclass
from typing import Any

import torch

#: By name, each with a row for each Gaussian. Scales are logarithms, and opacities logits.
Parameters = dict[str, torch.nn.Parameter] | torch.nn.ParameterDict

#: One for each parameter that is trained, under the same name.
Optimizers = dict[str, torch.optim.Optimizer]

#: What a strategy keeps between steps.
State = dict[str, Any]


@dataclass
class Strategy:
    """Two hooks round `loss.backward()`, which may replace the parameters."""

    def check_sanity(self, params: Parameters, optimizers: Optimizers) -> None:
        """Raises AssertionError unless each trained parameter has an optimizer with one group."""
        trained = {name for name, parameter in params.items() if parameter.requires_grad}
        if trained != set(optimizers):
            raise AssertionError(
                f"the trained parameters are {sorted(trained)}, but the optimizers are "
                f"{sorted(optimizers)}"
            )
        for name, optimizer in optimizers.items():
            if (groups := len(optimizer.param_groups)) != 1:
                raise AssertionError(f"the optimizer of {name} must have 1 group, but has {groups}")

    def step_pre_backward(self, *args: Any, **kwargs: Any) -> None:
        pass

    def step_post_backward(self, *args: Any, **kwargs: Any) -> None:
        pass


def check_gaussians(params: Parameters) -> None:
    if missing := [key for key in ("means", "scales", "quats", "opacities") if key not in params]:
        raise AssertionError(f"the parameters lack {', '.join(missing)}")
