"""A row from a 1-megapixel frame in host memory to its mask there."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

import cv2

from magnet.benchmarks.figures.records import Figure, notes_from
from magnet.benchmarks.figures.sampling import sample, sample_tail
from magnet.benchmarks.lineup import Entry, Settings
from magnet.benchmarks.photographs import Photographs, pooled_dice
from magnet.benchmarks.truth import Truth, agreement_of
from magnet.errors import installed
from magnet.io.images import read_image
from magnet.model.finding import SAMPLE
from magnet.runtime.preprocess import prepare
from magnet.runtime.result import Result
from magnet.runtime.segmenter import Segmenter

FRAME_SIDE = 1000
FRAME_SIZE = f"{FRAME_SIDE}x{FRAME_SIDE}"
_COPIES_SHARE = 0.25  # of a row's seconds; only the median is kept


def time_frames(figure: Figure, model: str, settings: Settings, seconds: float) -> Iterator[Figure]:
    """Yields the row each time that it has grown. `model` is the shipped one behind `settings`."""
    frame = cv2.resize(read_image(SAMPLE), (FRAME_SIDE, FRAME_SIDE), interpolation=cv2.INTER_AREA)
    photographs = Photographs("the sample", [SAMPLE], [frame])
    began = time.perf_counter()
    with ExitStack() as stack:
        with warnings.catch_warnings(record=True) as warned:
            segmenter = stack.enter_context(Segmenter(**settings))
            first = segmenter.segment(frame)
        figure = replace(
            figure,
            first_seconds=time.perf_counter() - began,
            setup=segmenter.describe(),
            how="whole frame on the GPU" if first.prepared_on_device else "host preprocessing",
            notes=notes_from(warned),
        )
        yield figure

        entry = Entry(segmenter, settings)
        if entry.is_baseline:  # its many batches have warmed it, and its tail matters to no one
            laps = sample(segmenter.segment, frame, seconds, wanted=1)
            yield replace(figure, timing=laps.timing())
            return
        laps = sample_tail(segmenter.segment, frame, seconds)
        figure = replace(figure, timing=laps.timing())
        yield figure

        # The last replay, as a fault in a CUDA graph may spare the first.
        figure = _compared(figure, entry, segmenter.segment(frame), model, photographs)
        yield figure

        image = prepare(frame, segmenter.preprocessing).image
        laps = sample(segmenter.logits, image, _COPIES_SHARE * seconds, wanted=1)
        yield replace(figure, network_with_copies_ms=laps.timing().latency.p50_ms)


def _compared(
    figure: Figure, entry: Entry, result: Result, model: str, photographs: Photographs
) -> Figure:
    """With FP32 PyTorch on the CPU, or without torch with its outputs in the bundle."""
    truth = None
    if installed("torch") and installed("safetensors"):
        diameter = entry.segmenter.diameter
        with Segmenter(model, backend="torch", device="cpu", diameter=diameter) as reference:
            expected = reference.segment(photographs.frames[0])
        truth = Truth("PyTorch", [expected])
        figure = replace(figure, frame_dice=pooled_dice([result.mask], [expected.mask]))
    agreement, _ = agreement_of(entry, [result], truth, photographs)
    if agreement.verdict.failure:
        failure = f"beyond tolerance: {agreement.verdict.failure}"
        figure = replace(figure, failures=(*figure.failures, failure))
    return replace(figure, parity=agreement)
