"""PyTorch tuned for a GPU: folded, FP16, channels last, compiled and under CUDA graphs."""

import numpy as np
import torch
from torch import Tensor, nn

from magnet.io.images import to_rgb
from magnet.model.spec import ModelSpec
from magnet.network.folding import fold
from magnet.network.frame.pipeline import FramePipeline
from magnet.runtime.backends.pytorch.compiling import compile_if_possible
from magnet.runtime.backends.pytorch.replay import Replay
from magnet.runtime.backends.shapes import Shape, ShapeCache
from magnet.runtime.result import Outcome


class _Half(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = fold(network).half()
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> Tensor:
        halved = image.half().contiguous(memory_format=torch.channels_last)
        return self.network(halved).float()


class TorchCudaBackend:
    name = "torch"
    precision = "fp16"
    lanes = 1

    def __init__(self, network: nn.Module, spec: ModelSpec, device: torch.device) -> None:
        self.device = str(device)
        self._device = device
        self._pipeline = pipeline = FramePipeline(_Half(network), spec).to(device)
        # Only the parts whose shapes are the same for every camera, so each compiles once.
        compile_if_possible(pipeline.network, pipeline.find_fov, pipeline.enhance)
        self._batches = ShapeCache(self._for_batch)
        self._frames = ShapeCache(self._for_frame)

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
