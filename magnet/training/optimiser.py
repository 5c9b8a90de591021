"""Muon for wide convolutions and AdamW for the rest, with a state of plain tensors."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from magnet.training.muon import Muon
from magnet.training.recipes import Method

_MOMENTUM = 0.9
_LEAST_WIDE = 16  # channels, both in and out
_STORED_NAMES = {"exp_avg": "mean", "exp_avg_sq": "square"}  # torch's, and a checkpoint's


class Optimiser:
    def __init__(self, parameters: Iterable[nn.Parameter], method: Method) -> None:
        self._parameters = list(parameters)
        wide, decayed, undecayed = [], [], []
        for parameter in self._parameters:
            if method.uses_muon and _is_wide(parameter):
                wide.append(parameter)
            elif parameter.ndim > 1:
                decayed.append(parameter)
            else:  # a bias, or one of batch norm's
                undecayed.append(parameter)
        self._muon = Muon(wide, _MOMENTUM, method.weight_decay)
        self._adamw = torch.optim.AdamW(
            [
                {"params": decayed, "weight_decay": method.weight_decay},
                {"params": undecayed, "weight_decay": 0.0},
            ],
            betas=(_MOMENTUM, method.square_memory),
            foreach=True,
        )
        # AdamW would make these at its first step, which is too late to load a checkpoint into.
        for parameter in (*decayed, *undecayed):
            self._adamw.state[parameter] = {
                "step": torch.tensor(0.0),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }

    def moments(self) -> dict[str, Tensor]:
        """The live tensors, named by their kind and their parameter's number."""
        states = {**self._muon.state, **self._adamw.state}
        return {
            f"{stored_name}.{index}": states[parameter][name]
            for index, parameter in enumerate(self._parameters)
            for name, stored_name in _STORED_NAMES.items()
            if name in states[parameter]
        }

    def resume_after(self, steps: int) -> None:
        """AdamW corrects its moments by how many steps have gone into them."""
        for state in self._adamw.state.values():
            state["step"].fill_(steps)

    def step(self, learning_rate: float) -> None:
        for optimiser in (self._muon, self._adamw):
            for group in optimiser.param_groups:
                group["lr"] = learning_rate
            optimiser.step()


def _is_wide(parameter: Tensor) -> bool:
    return parameter.ndim == 4 and min(parameter.shape[:2]) >= _LEAST_WIDE
