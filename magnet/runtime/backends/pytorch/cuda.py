"""PyTorch tuned for a GPU: folded, FP16, channels last, compiled and under CUDA graphs."""

import numpy as np
import torch
from torch import Tensor, nn

from magnet.errors import installed
from magnet.io.images import to_rgb
from magnet.model.spec import ModelSpec
from magnet.network.folding import fold
from magnet.network.frame.pipeline import FramePipeline
from magnet.runtime.backends.pytorch.replay import Replay
from magnet.runtime.backends.shapes import Shape, ShapeCache
from magnet.runtime.result import Outcome


class _Half(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = fold(network).half()
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image.half().contiguous(memory_format=torch.channels_last)).float()


class TorchCudaBackend:
    name, precision, lanes = "torch", "fp16", 1

    def __init__(self, network: nn.Module, spec: ModelSpec, device: torch.device) -> None:
        self._device, self.device = device, str(device)
        self._pipeline = FramePipeline(_Half(network), spec).to(device)
        # Only the parts whose shapes are the same for every camera, so each compiles once.
        _compile(self._pipeline.network, self._pipeline.find_fov, self._pipeline.enhance)
        self._batches, self._frames = ShapeCache(self._for_batch), ShapeCache(self._for_frame)

    def infer(self, batch: np.ndarray) -> np.ndarray:
        return self._batches.get(batch.shape)(batch)[0]

    def segment(self, frame: np.ndarray) -> Outcome:
        rgb = to_rgb(frame)
        return Outcome.from_graph(*self._frames.get(rgb.shape)(rgb))

    def close(self) -> None:
        self._batches.clear()
        self._frames.clear()
        del self._pipeline

    def _for_batch(self, shape: Shape) -> Replay:
        network = self._pipeline.network
        return Replay(lambda batch: [network(batch)], shape, torch.float32, self._device)

    def _for_frame(self, shape: Shape) -> Replay:
        return Replay(self._pipeline, shape, torch.uint8, self._device)


def _compile(*modules: nn.Module) -> None:
    """Fuses the memory-bound blocks. It needs Triton, which torch lacks on Windows and Jetson."""
    if installed("triton"):
        for module in modules:
            module.compile(dynamic=False)
