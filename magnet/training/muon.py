"""Muon (Jordan et al., 2024): momentum whose singular values are all pushed towards one.

torch's own takes only matrices and computes in bf16, which most CPUs emulate slowly.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_NEWTON_SCHULZ_STEPS = 5
# The authors' polynomial, by the power of the singular values.
_LINEAR = 3.4445
_CUBIC = -4.775
_QUINTIC = 2.0315
_ADAMW_SIZE = 0.2  # the root mean square of an AdamW update, so that one rate serves both


class Muon(torch.optim.Optimizer):
    """Its state has each parameter's momentum as `exp_avg`, as AdamW's has."""

    def __init__(
        self, parameters: Iterable[nn.Parameter], momentum: float, weight_decay: float
    ) -> None:
        defaults = {"lr": 0.0, "momentum": momentum, "weight_decay": weight_decay}
        super().__init__([{"params": list(parameters)}], defaults)
        for parameter in self.param_groups[0]["params"]:
            self.state[parameter]["exp_avg"] = torch.zeros_like(parameter)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate, momentum = group["lr"], group["momentum"]
        for parameter in group["params"]:
            mean = self.state[parameter]["exp_avg"]
            mean.lerp_(parameter.grad, 1 - momentum)
            looking_ahead = parameter.grad.lerp(mean, momentum)  # Nesterov's form
            update = orthogonalise(looking_ahead.flatten(1))
            parameter.mul_(1 - rate * group["weight_decay"])
            parameter.sub_(update.view(parameter.shape), alpha=rate)


def orthogonalise(matrix: Tensor) -> Tensor:
    """The same directions at nearly equal strengths, and at the size of an AdamW update."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide = matrix.T if is_tall else matrix  # its Gram matrix is the smaller
    wide = wide / (matrix.norm() + 1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = wide @ wide.T
        higher_powers = torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        wide = torch.addmm(wide, higher_powers, wide, beta=_LINEAR)
    even = wide.T if is_tall else wide
    return even.contiguous() * (_ADAMW_SIZE * max(matrix.shape) ** 0.5)
