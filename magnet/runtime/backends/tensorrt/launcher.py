"""Starts an engine on a stream, as one CUDA graph where that can be had."""

from typing import Any

from magnet.errors import BackendError, warn
from magnet.runtime.backends.protocol import check_logits_shape
from magnet.runtime.backends.shapes import Shape
from magnet.runtime.backends.tensorrt.api import TensorRT
from magnet.runtime.backends.tensorrt.cuda import Gpu
from magnet.runtime.backends.tensorrt.plans import LoadedPlan


class Launcher:
    """An execution context for one input shape, since a CUDA graph holds its context's state."""

    def __init__(
        self, trt: TensorRT, gpu: Gpu, plan: LoadedPlan, stream: int, workspace: int
    ) -> None:
        self._trt = trt
        self._gpu = gpu
        self._stream = stream
        self._workspace = workspace
        self._workspace_bytes = plan.workspace_bytes
        self._graph: Any | None = None
        self.context = plan.create_context()

    def bind(self, profile: int, shape: Shape, addresses: dict[str, int]) -> None:
        """`addresses` are by tensor name, with the input first. A failure closes the launcher."""
        try:
            self._set_tensors(profile, shape, addresses)
            self.launch()  # the first run does set-up that a capture may not contain
            self._gpu.wait(self._stream)
            self._capture()
        except BaseException:
            self.close()
            raise

    def launch(self) -> None:
        if self._graph is None:
            self._enqueue()
        else:
            self._gpu.launch(self._graph, self._stream)

    def close(self) -> None:
        if self._graph is not None:
            self._gpu.destroy(self._graph)
        self._graph = None
        self.context = None

    def _set_tensors(self, profile: int, shape: Shape, addresses: dict[str, int]) -> None:
        check = self._trt.check
        chosen = self.context.set_optimization_profile_async(profile, self._stream)
        check(chosen, "choosing a profile")
        self.context.set_device_memory(self._workspace, self._workspace_bytes)
        input_name = next(iter(addresses))
        check(self.context.set_input_shape(input_name, shape), f"taking the shape {shape}")
        if input_name == "image":  # a second channel would also overrun the buffer
            check_logits_shape(self.context.get_tensor_shape("logits"), shape)
        for name, address in addresses.items():
            check(self.context.set_tensor_address(name, address), f"binding {name}")

    def _enqueue(self) -> None:
        self._trt.check(self.context.execute_async_v3(self._stream), "running the engine")

    def _capture(self) -> None:
        """A failure only costs speed."""
        try:
            if self._trt.is_rtx and not self.context.is_stream_capturable(self._stream):
                raise BackendError("TensorRT-RTX reports that this engine cannot be captured")
            self._graph = self._gpu.capture(self._enqueue, self._stream)
        except BackendError as error:
            warn(f"the engine runs without a CUDA graph, which is slower: {error}")
