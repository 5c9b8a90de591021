"""A row for a network alone: its input and output stay on the device."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from magnet.benchmarks.figures.records import Figure, notes_from
from magnet.benchmarks.figures.sampling import sample_tail

Pass = Callable[[], object]


@dataclass(frozen=True)
class Network:
    """`load` puts a PyTorch network and one input on the named device, and returns one pass.

    It is called in a new process, so it must be a module's own function, or a `partial` of one.
    The pass is recorded as a CUDA graph, so it may not copy to or from the host.
    """

    name: str
    load: Callable[[str], Pass]


def time_network(figure: Figure, network: Network, device: str, seconds: float) -> Iterator[Figure]:
    began = time.perf_counter()
    from magnet.benchmarks.figures.passes import replayed  # it needs torch

    with warnings.catch_warnings(record=True) as warned, replayed(network.load, device) as replay:
        replay()
        how = "eager" if device == "cpu" else "CUDA graph"
        figure = replace(
            figure, first_seconds=time.perf_counter() - began, how=how, notes=notes_from(warned)
        )
        yield figure
        laps = sample_tail(lambda _: replay(), None, seconds)
        yield replace(figure, timing=laps.timing())


def load_shipped(model: str, diameter: int | None, device: str) -> Pass:
    from magnet.benchmarks.figures.passes import tuned_pass  # it needs torch

    return tuned_pass(model, diameter, device)
