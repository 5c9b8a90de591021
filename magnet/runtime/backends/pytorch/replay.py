"""Records a torch function as a CUDA graph, from pinned host memory to pinned host memory."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from magnet.runtime.backends.shapes import Shape


class Replay:
    """`function` at one input shape. It may not read a tensor's value on the host."""

    @torch.no_grad()
    def __init__(
        self,
        function: Callable[[Tensor], Sequence[Tensor]],
        shape: Shape,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        with torch.cuda.device(device), torch.cuda.stream(self._stream):
            self._staged = torch.zeros(shape, dtype=dtype, pin_memory=True)
            self._input = torch.zeros(shape, dtype=dtype, device=device)
            torch.cuda.synchronize()  # the weights arrived on another stream
            for _ in range(3):  # compiling and tuning must be over before the capture
                function(self._input)
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._outputs = function(self._input)
            self._landed = [
                torch.empty(output.shape, dtype=output.dtype, pin_memory=True)
                for output in self._outputs
            ]

    def __call__(self, array: np.ndarray) -> list[np.ndarray]:
        np.copyto(self._staged.numpy(), array)
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            self._input.copy_(self._staged, non_blocking=True)
            self._graph.replay()
            for landed, output in zip(self._landed, self._outputs, strict=True):
                landed.copy_(output, non_blocking=True)
        self._stream.synchronize()
        return [landed.numpy().copy() for landed in self._landed]
