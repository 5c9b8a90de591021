"""One step of learning, and the state that it changes."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from magnet.training.losses import vessel_loss
from magnet.training.optimiser import Optimiser
from magnet.training.processes import Team
from magnet.training.recipes import Recipe
from magnet.training.sampling import Batch


class Learner:
    """`average` is the network to keep: a moving average of the one that learns."""

    def __init__(self, network: nn.Module, recipe: Recipe, team: Team, precision: str) -> None:
        self._method = recipe.method
        self._learning_rate = recipe.learning_rate
        self._autocast = torch.autocast(team.device.type, torch.bfloat16, precision == "bf16")

        network.to(team.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._network = network.train()
        self._shared_network = team.share(network)
        self.average = copy.deepcopy(network).eval()
        _keep_channels_last(network)

        self._optimiser = Optimiser(network.parameters(), self._method)
        self._live_floats = _floats_of(network)
        self._averaged_floats = _floats_of(self.average)

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a checkpoint holds, by their names there."""
        parts = {
            "net": self._network.state_dict(),
            "average": self.average.state_dict(),
            "opt": self._optimiser.moments(),
        }
        return {
            f"{part}.{name}": tensor
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }

    def restore(self, stored: Mapping[str, Tensor], steps: int) -> None:
        live = self.state()
        for name, tensor in stored.items():
            live[name].copy_(tensor)
        self._optimiser.resume_after(steps)

    def compute_gradients(self, batch: Batch, piece_share: float) -> Tensor:
        """Returns the loss. On a GPU it does so before the work is done."""
        with self._autocast:
            logits = self._shared_network(batch.images)
        loss = vessel_loss(logits, batch.labels, self._method, piece_share)
        self._network.zero_grad()
        loss.backward()
        return loss.detach()

    @torch.no_grad()
    def apply_gradients(self, step: int, done: float) -> bool:
        """Make update number `step`, with `done` of the budget spent, if they are finite."""
        norm = nn.utils.clip_grad_norm_(self._network.parameters(), self._method.gradient_limit)
        if not norm.isfinite():
            self._mend_statistics()
            return False
        self._optimiser.step(self._learning_rate * self._method.rate_share(step, done))
        torch._foreach_lerp_(self._averaged_floats, self._live_floats, self._method.averaging(step))
        return True

    def _mend_statistics(self) -> None:
        """A pass that was not finite may have spoilt batch norm's running statistics too."""
        for spoilt, sound in zip(self._network.buffers(), self.average.buffers(), strict=True):
            spoilt.copy_(sound)


def best_precision(device: torch.device) -> str:
    """bf16 where the hardware has it. Emulated, it is many times slower than FP32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return "bf16" if is_native else "fp32"


def _floats_of(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


def _keep_channels_last(network: nn.Module) -> None:
    """One channel passes for either layout, so torch would go on from it in the slower one."""

    def relay(module: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        return inputs[0].clone(memory_format=torch.channels_last)

    for module in network.modules():
        if isinstance(module, nn.Conv2d) and module.in_channels == 1:
            module.register_forward_pre_hook(relay)
