"""Runs a TensorRT engine."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import cycle
from queue import Empty, LifoQueue
from typing import Any

import numpy as np

from magnet.model.geometry import square_canvas
from magnet.model.spec import ModelSpec
from magnet.runtime.backends.shapes import Shape
from magnet.runtime.backends.tensorrt.api import ENGINE_BATCH, Size, TensorRT, profiles
from magnet.runtime.backends.tensorrt.cuda import Gpu
from magnet.runtime.backends.tensorrt.frames import FrameEngine
from magnet.runtime.backends.tensorrt.lane import Lane
from magnet.runtime.backends.tensorrt.plans import LoadedPlan
from magnet.runtime.result import Outcome
from magnet.runtime.trials import FlaggedMask

_TYPE_WORDS = {"int8": ("int8",), "fp16": ("fp16", "half"), "fp32": ("fp32", "float")}


class TensorRTBackend:
    """Two lanes take turns, so that one's copies overlap the other's compute."""

    name = "tensorrt"
    lanes = 2

    def __init__(
        self, trt: TensorRT, index: int, plan: bytes, precision: str, spec: ModelSpec
    ) -> None:
        self.device = f"cuda:{index}"
        self.precision = precision
        self._trt = trt
        self._index = index
        self._patch = spec.network.patch
        self._canvas = square_canvas(spec)
        self._runtime: Any = None
        self._plan: LoadedPlan | None = None
        self._frames: FrameEngine | None = None
        self._idle = LifoQueue[Lane]()
        capacity = max(math.prod(profile.most) for profile in profiles(spec))
        self._gpu = Gpu(index)
        try:
            with self._gpu.current():
                self._runtime = trt.create_runtime()
                self._plan = LoadedPlan(trt, self._runtime, plan)
                for _ in range(self.lanes):
                    self._idle.put(Lane(trt, self._gpu, self._plan, self._patch, capacity))
        except BaseException:
            self.close()
            raise

    def take_frames(self, plan: bytes, size: Size) -> None:
        """Add the engine for whole frames of this size."""
        with self._gpu.current():
            self._frames = FrameEngine(
                self._trt, self._index, self._runtime, plan, size, self._canvas
            )

    def drop_frames(self) -> None:
        """Free the engine for whole frames, if there is one."""
        if self._frames:
            with self._gpu.current():
                self._frames.close()
            self._frames = None

    def segment(self, frame: np.ndarray) -> Outcome | None:
        if self._frames is None or frame.shape[:2] != self._frames.shape:
            return None
        with self._gpu.current():
            return self._frames.segment(frame)

    def flagged_mask(self, frame: np.ndarray) -> FlaggedMask:
        """Of a frame that has the size of its engine for whole frames."""
        outcome = self.segment(frame)
        assert outcome is not None
        return FlaggedMask(outcome.mask, outcome.flags)

    def infer(self, batch: np.ndarray) -> np.ndarray:
        is_patches = batch.shape[2] == self._patch
        size = min(len(batch), ENGINE_BATCH) if is_patches else 1
        shape = (size, *batch.shape[1:])
        logits = np.empty_like(batch)
        with self._borrow(both=len(batch) > size) as lanes:
            for first, lane in zip(range(0, len(batch), size), cycle(lanes)):
                chunk = slice(first, first + size)
                lane.finish()
                lane.start(batch[chunk], shape, logits[chunk])
        return logits

    def count_layers(self, shape: Shape) -> dict[str, int]:
        """How many of the engine's layers read each precision, as TensorRT itself reports."""
        assert self._plan
        with self._borrow(both=False) as (lane,):
            description = self._plan.describe_layers(lane.context(shape))
        layers = json.loads(description)["Layers"]
        return dict(Counter(map(_precision_of, layers)))

    def close(self) -> None:
        with closing(self._gpu), self._gpu.current():
            # Contexts must go before their engine, and it before its runtime.
            while not self._idle.empty():
                self._idle.get().close()
            self.drop_frames()
            if self._plan:
                self._plan.close()
            self._runtime = None

    @contextmanager
    def _borrow(self, both: bool) -> Iterator[list[Lane]]:
        """Lanes that are finished and given back on the way out, whatever happens."""
        with self._gpu.current(), ExitStack() as stack:
            lanes = [self._idle.get()]
            if both:
                with suppress(Empty):  # waiting for a second could deadlock two callers
                    lanes.append(self._idle.get_nowait())
            for lane in lanes:
                stack.callback(self._idle.put, lane)
                stack.callback(lane.finish)
            yield lanes


def _precision_of(layer: Any) -> str:
    inputs = layer.get("Inputs", []) if isinstance(layer, dict) else []
    # The key is "Datatype" or "Format/Datatype", by release.
    types = [str(value) for item in inputs for key, value in item.items() if "Datatype" in key]
    text = " ".join(types).lower()
    for precision, words in _TYPE_WORDS.items():
        if any(word in text for word in words):
            return precision
    return "other"
