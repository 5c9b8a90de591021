"""Eager FP32 PyTorch: the reference that every other backend is held to."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from magnet.runtime import forks


class TorchBackend:
    name, precision, lanes = "torch", "fp32", 1

    def __init__(self, network: torch.nn.Module, device: str, threads: int) -> None:
        self.device = device
        self._network, self._threads = network.to(self.device), threads

    def infer(self, batch: np.ndarray) -> np.ndarray:
        return forks.call_with_openmp(lambda: self._infer(batch))

    def _infer(self, batch: np.ndarray) -> np.ndarray:
        # cuDNN would round FP32 to TF32 unless told not to.
        exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with torch.inference_mode(), exact, _threads(self._threads):
            return self._network(torch.from_numpy(batch).to(self.device)).cpu().numpy()

    def close(self) -> None:
        del self._network


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """torch's thread count belongs to the process, so put it back."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
