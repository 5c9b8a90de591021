"""Muon (Jordan et al., 2024) for wide convolutions, AdamW for the rest; or the paper's Adam.

torch's own Muon takes only matrices and computes in bf16, which most CPUs emulate slowly.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class Optimiser:
    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float, adam: bool) -> None:
        self._parameters = list(parameters)
        self._weight_decay = 0.0 if adam else weight_decay
        self._memory = 0.999 if adam else 0.99
        # Plain tensors, so that a checkpoint needs no pickle.
        self.state = {
            f"{moment}.{index}": torch.zeros_like(parameter)
            for index, parameter in enumerate(self._parameters)
            for moment in ("mean", "square")
            if moment == "mean" or adam or not _is_wide(parameter)
        }

    @torch.no_grad()
    def step(self, learning_rate: float, count: int) -> None:
        """Apply the gradients as update number `count`, from 1."""
        # Whole lists at a time: tensor by tensor, a GPU would wait for a thousand launches.
        parameters: list[Tensor] = list(self._parameters)
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        means = [self.state[f"mean.{index}"] for index in range(len(parameters))]
        torch._foreach_lerp_(means, gradients, 0.1)
        if self._weight_decay:
            weights = [parameter for parameter in parameters if parameter.ndim > 1]
            torch._foreach_mul_(weights, 1 - learning_rate * self._weight_decay)
        adam = []
        for index, row in enumerate(zip(parameters, gradients, means, strict=True)):
            if (square := self.state.get(f"square.{index}")) is None:
                _muon(*row, learning_rate)
            else:
                adam.append((*row, square))
        parameters, gradients, means, squares = map(list, zip(*adam, strict=True))
        torch._foreach_mul_(squares, self._memory)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - self._memory)
        spreads = torch._foreach_sqrt(torch._foreach_div(squares, 1 - self._memory**count))
        torch._foreach_add_(spreads, 1e-8)
        torch._foreach_addcdiv_(parameters, means, spreads, -learning_rate / (1 - 0.9**count))


def _muon(parameter: Tensor, gradient: Tensor, mean: Tensor, learning_rate: float) -> None:
    update = _orthogonalise(gradient.lerp(mean, 0.9).flatten(1))
    parameter.sub_(update.view(parameter.shape), alpha=learning_rate)


def _is_wide(parameter: Tensor) -> bool:
    return parameter.ndim == 4 and min(parameter.shape[:2]) >= 16


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push all singular values towards one, then scale to the size of an AdamW update."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):  # Newton-Schulz, with the authors' coefficients
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.T if tall else x).contiguous() * (0.2 * max(matrix.shape) ** 0.5)
