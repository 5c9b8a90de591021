"""One step of learning, and the state that it changes."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from magnet.training.optimiser import Optimiser
from magnet.training.processes import Team
from magnet.training.recipes import Recipe
from magnet.training.sampling import Batch


class Learner:
    """`average` is the network to keep: a moving average, or in the paper's recipe a copy."""

    def __init__(self, network: nn.Module, recipe: Recipe, team: Team, precision: str) -> None:
        network.to(team.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self._network, self._shared, self._recipe = network, team.share(network), recipe
        self._autocast = torch.autocast(team.device.type, torch.bfloat16, precision == "bf16")
        self.average = copy.deepcopy(network).eval()
        for module in network.modules():
            if isinstance(module, nn.Conv2d) and module.in_channels == 1:
                module.register_forward_pre_hook(_as_channels_last)
        self._optimiser = Optimiser(network.parameters(), recipe.weight_decay, recipe.as_published)
        live, averaged = network.state_dict(), self.average.state_dict()
        parts = {"net": live, "average": averaged, "opt": self._optimiser.state}
        self.state = {
            f"{part}.{key}": value for part in parts for key, value in parts[part].items()
        }
        self._live, self._averaged = (
            [value for value in part.values() if value.is_floating_point()]
            for part in (live, averaged)
        )

    def look(self, batch: Batch) -> Tensor:
        """Compute the gradients and the loss. On a GPU this returns before they are ready."""
        images, labels = batch
        with self._autocast:
            logits = self._shared(images)
        # Scaled back as the runtime scales it, so that it learns where in a pixel an edge lies.
        logits = F.interpolate(logits.float(), labels.shape[2:], mode="bilinear")
        loss = F.binary_cross_entropy_with_logits(logits, labels)
        if not self._recipe.as_published:
            probability = logits.sigmoid()
            dice = (2 * (probability * labels).sum() + 1) / (probability.sum() + labels.sum() + 1)
            loss = loss + 0.5 * (1 - dice)
        self._network.zero_grad()
        loss.backward()
        return loss.detach()

    @torch.no_grad()
    def learn(self, count: int, done: float) -> bool:
        """Apply the gradients as update `count`, with `done` of the budget spent, if finite."""
        plain = self._recipe.as_published
        limit = torch.inf if plain else 1.0
        if not nn.utils.clip_grad_norm_(self._network.parameters(), limit).isfinite():
            # The forward pass may have spoilt batch norm's statistics too.
            for spoilt, sound in zip(self._network.buffers(), self.average.buffers(), strict=True):
                spoilt.copy_(sound)
            return False
        # A short warm-up, a plateau, then a straight fall.
        share = 1.0 if plain else min(count / 30, 1.0, max(0.01, (1 - done) / 0.7))
        self._optimiser.step(self._recipe.learning_rate * share, count)
        torch._foreach_lerp_(
            self._averaged, self._live, 1 if plain else max(0.004, 10 / (count + 9))
        )
        return True


def _as_channels_last(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    """One channel passes for either layout, so torch would go on in the slower one."""
    return inputs[0].clone(memory_format=torch.channels_last)


def best_precision(device: torch.device) -> str:
    """bf16 where the hardware has it. Emulated, it is many times slower than FP32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native else "fp32"
