"""One pass of a PyTorch network, with nothing copied to or from the host."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from magnet.model.finding import find_model
from magnet.model.geometry import square_canvas
from magnet.network.folding import fold
from magnet.network.weights import load_network
from magnet.runtime.backends.pytorch.compiling import compile_if_possible
from magnet.runtime.backends.request import Request

_PASSES_BEFORE_CAPTURE = 3  # compiling and tuning must be over by then


def tuned_pass(model: str, diameter: int | None, device: str) -> Callable[[], object]:
    """As the FP16 backend runs the network, on the canvas that it gives every frame."""
    network, spec = load_network(find_model(model).require_weights())
    spec = Request("torch", device, "fp16", threads=1, diameter=diameter).adapt(spec)
    side = square_canvas(spec)
    image = torch.rand(1, 1, side, side, dtype=torch.float16, device=device)
    image = image.to(memory_format=torch.channels_last)
    folded = fold(network).half().to(device)
    folded.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if image.is_cuda:
        compile_if_possible(folded)
    return lambda: folded(image)


@contextmanager
def replayed(
    load: Callable[[str], Callable[[], object]], device: str
) -> Iterator[Callable[[], object]]:
    """A call that makes one pass, and returns when the device has finished it."""
    with torch.no_grad():
        if device == "cpu":
            yield load(device)
            return
        with torch.cuda.device(device):
            one_pass = load(device)  # the graph reads its tensors, so it must outlive the replays
            graph = _record(one_pass)

            def replay() -> None:
                graph.replay()
                torch.cuda.synchronize()

            yield replay


def _record(one_pass: Callable[[], object]) -> torch.cuda.CUDAGraph:
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()  # the weights arrived on another stream
    with torch.cuda.stream(stream):
        for _ in range(_PASSES_BEFORE_CAPTURE):
            one_pass()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        one_pass()
    return graph
