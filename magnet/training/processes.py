"""Several processes on one run, as `torchrun` starts them. One process alone is the same code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from magnet.errors import UsageError
from magnet.network.devices import torch_device


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader validates and writes."""
        return self.rank == 0

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def share(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over the team."""
        return nn.parallel.DistributedDataParallel(network) if self.size > 1 else network

    def agree(self, value: float) -> float:
        """The leader's value. Clocks differ, and all must stop after the same step."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()


@contextmanager
def join_team(device: str) -> Iterator[Team]:
    where = torch_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(where)
        return
    if where.index is not None:
        raise UsageError(f"under torchrun each process takes its own GPU; pass cuda, not {device}")
    if where.type == "cuda":
        where = torch_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(where)
    distributed.init_process_group("nccl" if where.type == "cuda" else "gloo")
    try:
        yield Team(where, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
