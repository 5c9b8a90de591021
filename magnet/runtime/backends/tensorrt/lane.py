"""One stream with its own buffers, which runs one chunk of images at a time."""

from typing import Any

import numpy as np

from magnet.runtime.backends.protocol import check_logits_shape
from magnet.runtime.backends.shapes import Shape, ShapeCache
from magnet.runtime.backends.tensorrt.api import DENSE_PROFILE, PATCH_PROFILE, TensorRT
from magnet.runtime.backends.tensorrt.cuda import Gpu


class Launcher:
    """An execution context for one input shape, since a CUDA graph holds its context's state."""

    def __init__(self, trt: TensorRT, gpu: Gpu, engine: Any, stream: int, workspace: int) -> None:
        self._trt, self._gpu, self._stream = trt, gpu, stream
        ours = trt.api.ExecutionContextAllocationStrategy.USER_MANAGED
        self.context = trt.check(engine.create_execution_context(ours), "creating a context")
        self._workspace = workspace, engine.device_memory_size_v2
        self._graph: Any | None = None

    def bind(self, profile: int, shape: Shape, addresses: dict[str, int]) -> None:
        """`addresses` are by tensor name, with the input first."""
        check, context, stream = self._trt.check, self.context, self._stream
        check(context.set_optimization_profile_async(profile, stream), "choosing a profile")
        context.set_device_memory(*self._workspace)
        check(context.set_input_shape(next(iter(addresses)), shape), f"taking the shape {shape}")
        if "image" in addresses:  # a second channel would also overrun the buffer
            check_logits_shape(context.get_tensor_shape("logits"), shape)
        for name, address in addresses.items():
            check(context.set_tensor_address(name, address), f"binding {name}")
        self.launch()  # the first run does set-up that a capture may not contain
        self._gpu.wait(stream)
        self._graph = self._gpu.capture(lambda: context.execute_async_v3(stream), stream)
        self._trt.take_errors()  # a failed capture only costs speed

    def launch(self) -> None:
        if self._graph is None:
            self._trt.check(self.context.execute_async_v3(self._stream), "running the engine")
        else:
            self._gpu.launch(self._graph, self._stream)

    def close(self) -> None:
        if self._graph is not None:
            self._gpu.destroy(self._graph)
        self.context = None


class Lane:
    """All calls need the GPU's context current."""

    def __init__(self, trt: TensorRT, gpu: Gpu, engine: Any, patch: int, capacity: int) -> None:
        self._trt, self._gpu, self._engine, self._patch = trt, gpu, engine, patch
        self._stream = gpu.stream()
        self._host_in, self._host_out = (gpu.pinned((capacity,), np.float32) for _ in range(2))
        self._device_in, self._device_out = gpu.allocate(4 * capacity), gpu.allocate(4 * capacity)
        # The lane's contexts never run at once, so they share one workspace.
        self._workspace = gpu.allocate(engine.device_memory_size_v2)
        self._bound = ShapeCache(self._bind, Launcher.close)
        self._target: np.ndarray | None = None
        # Slots past a partial batch are computed too, and should not hold garbage.
        self._host_in[:] = 0
        gpu.upload(self._device_in, self._host_in, self._stream)
        gpu.wait(self._stream)

    def start(self, images: np.ndarray, shape: Shape, target: np.ndarray) -> None:
        """Queue `images`, which may fill only part of `shape`; `finish` then fills `target`."""
        bound, gpu, staged = self._bound.get(shape), self._gpu, self._host_in[: images.size]
        staged[:] = images.ravel()
        gpu.upload(self._device_in, staged, self._stream)
        bound.launch()
        gpu.download(self._host_out[: images.size], self._device_out, self._stream)
        self._target = target

    def finish(self) -> None:
        target, self._target = self._target, None
        self._gpu.wait(self._stream)
        if target is not None:
            target[:] = self._host_out[: target.size].reshape(target.shape)

    def context(self, shape: Shape) -> Any:
        return self._bound.get(shape).context

    def close(self) -> None:
        self._bound.clear()
        del self._engine

    def _bind(self, shape: Shape) -> Launcher:
        launcher = Launcher(self._trt, self._gpu, self._engine, self._stream, self._workspace)
        profile = PATCH_PROFILE if shape[2:] == (self._patch, self._patch) else DENSE_PROFILE
        launcher.bind(profile, shape, {"image": self._device_in, "logits": self._device_out})
        return launcher
