"""The measurements by which engines are chosen."""

import statistics
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

import numpy as np

from magnet.model.spec import ModelSpec
from magnet.runtime.backends.tensorrt.api import Size
from magnet.runtime.backends.tensorrt.engine import TensorRTBackend
from magnet.runtime.gate import RetinaGate
from magnet.runtime.preprocess import prepare
from magnet.runtime.tiling import dense_logits
from magnet.runtime.trials import sample_frame

_TIMED_RUNS = 15


class FrameTimes(NamedTuple):
    """Milliseconds from a frame in host memory to its mask there, by each way."""

    whole: float  # the engine for whole frames
    on_host: float  # the host's steps around the network's engine

    @property
    def whole_is_faster(self) -> bool:
        return self.whole < self.on_host


def time_frames(backend: TensorRTBackend, spec: ModelSpec, size: Size) -> FrameTimes:
    """On the sample, since the host has less to do for a black frame."""
    gate = RetinaGate()

    def on_host(frame: np.ndarray) -> np.ndarray:
        prepared = prepare(frame, spec.preprocessing)
        gate.score(prepared.image)
        logits = dense_logits(backend.infer, prepared.image, spec.network)
        return prepared.placement.mask(logits, spec.logit_threshold)

    sample = sample_frame(size)
    return FrameTimes(median_ms(backend.segment, sample), median_ms(on_host, sample))


def median_ms(run: Callable[[np.ndarray], object], pixels: np.ndarray) -> float:
    run(pixels)  # a shape's first call makes its context and its graph
    seconds = []
    for _ in range(_TIMED_RUNS):
        start = perf_counter()
        run(pixels)
        seconds.append(perf_counter() - start)
    return 1000 * statistics.median(seconds)
