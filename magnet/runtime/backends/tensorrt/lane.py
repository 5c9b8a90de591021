"""One stream with its own buffers, which runs one chunk of images at a time."""

from typing import Any

import numpy as np

from magnet.runtime.backends.shapes import Shape, ShapeCache
from magnet.runtime.backends.tensorrt.api import DENSE_PROFILE, PATCH_PROFILE, TensorRT
from magnet.runtime.backends.tensorrt.cuda import Gpu
from magnet.runtime.backends.tensorrt.launcher import Launcher
from magnet.runtime.backends.tensorrt.plans import LoadedPlan


class Lane:
    """All calls need the GPU's context current."""

    def __init__(
        self, trt: TensorRT, gpu: Gpu, plan: LoadedPlan, patch: int, capacity: int
    ) -> None:
        """`capacity` is the most pixels in one chunk."""
        self._trt = trt
        self._gpu = gpu
        self._plan = plan
        self._patch = patch
        self._stream = gpu.stream()
        self._host_in = gpu.pinned((capacity,), np.float32)
        self._host_out = gpu.pinned((capacity,), np.float32)
        self._device_in = gpu.allocate(self._host_in.nbytes)
        self._device_out = gpu.allocate(self._host_out.nbytes)
        # The lane's contexts never run at once, so they share one workspace.
        self._workspace = gpu.allocate(plan.workspace_bytes)
        self._launchers = ShapeCache(self._bind, Launcher.close)
        self._target: np.ndarray | None = None
        # Slots past a partial batch are computed too, and should not hold garbage.
        self._host_in[:] = 0
        gpu.upload(self._device_in, self._host_in, self._stream)
        gpu.wait(self._stream)

    def start(self, images: np.ndarray, shape: Shape, target: np.ndarray) -> None:
        """Queue `images`, which may fill only part of `shape`; `finish` then fills `target`."""
        launcher = self._launchers.get(shape)
        staged = self._host_in[: images.size]
        staged[:] = images.ravel()
        self._gpu.upload(self._device_in, staged, self._stream)
        launcher.launch()
        self._gpu.download(self._host_out[: images.size], self._device_out, self._stream)
        self._target = target

    def finish(self) -> None:
        target = self._target
        self._target = None
        self._gpu.wait(self._stream)
        if target is not None:
            target[:] = self._host_out[: target.size].reshape(target.shape)

    def context(self, shape: Shape) -> Any:
        return self._launchers.get(shape).context

    def close(self) -> None:
        self._launchers.clear()

    def _bind(self, shape: Shape) -> Launcher:
        is_patches = shape[2:] == (self._patch, self._patch)
        profile = PATCH_PROFILE if is_patches else DENSE_PROFILE
        launcher = Launcher(self._trt, self._gpu, self._plan, self._stream, self._workspace)
        launcher.bind(profile, shape, {"image": self._device_in, "logits": self._device_out})
        return launcher
