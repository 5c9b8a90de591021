"""Runs a TensorRT engine."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import cycle
from queue import Empty, LifoQueue
from typing import Any

import numpy as np

from magnet.model.geometry import square_canvas
from magnet.model.spec import ModelSpec
from magnet.runtime.backends.shapes import Shape
from magnet.runtime.backends.tensorrt.api import ENGINE_BATCH, TensorRT, profiles
from magnet.runtime.backends.tensorrt.cuda import Gpu
from magnet.runtime.backends.tensorrt.frames import FrameEngine
from magnet.runtime.backends.tensorrt.lane import Lane
from magnet.runtime.result import Outcome
from magnet.runtime.trials import FlaggedMask

_TYPE_WORDS = {"int8": ("int8",), "fp16": ("fp16", "half"), "fp32": ("fp32", "float")}


class TensorRTBackend:
    """Two lanes take turns, so that one's copies overlap the other's compute."""

    name, lanes = "tensorrt", 2

    def __init__(
        self, trt: TensorRT, index: int, plan: bytes, precision: str, spec: ModelSpec
    ) -> None:
        self.device, self.precision = f"cuda:{index}", precision
        self._trt, self._gpu, self._patch = trt, Gpu(index), spec.network.patch
        self._runtime: Any = None
        self._engine: Any = None
        self._frames: FrameEngine | None = None
        self._canvas = square_canvas(spec)
        self._idle = LifoQueue[Lane]()
        capacity = max(math.prod(profile.most) for profile in profiles(spec))
        try:
            with self._gpu.current():
                self._runtime = trt.check(trt.api.Runtime(trt.logger), "creating a runtime")
                self._engine = self._load(plan)
                for _ in range(self.lanes):
                    self._idle.put(Lane(trt, self._gpu, self._engine, self._patch, capacity))
        except BaseException:
            self.close()
            raise

    def take_frames(self, plan: bytes, size: Sequence[int]) -> None:
        """Add the engine for whole frames of this (width, height)."""
        with self._gpu.current():
            self._frames = FrameEngine(self._trt, self._gpu, self._load(plan), size, self._canvas)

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
        size = min(len(batch), ENGINE_BATCH) if batch.shape[2] == self._patch else 1
        shape, logits = (size, *batch.shape[1:]), np.empty_like(batch)
        with self._borrow(both=len(batch) > size) as lanes:
            for first, lane in zip(range(0, len(batch), size), cycle(lanes)):
                lane.finish()
                lane.start(batch[first : first + size], shape, logits[first : first + size])
        return logits

    def count_layers(self, shape: Shape) -> dict[str, int]:
        """How many of the engine's layers read each precision, as TensorRT itself reports."""
        with self._borrow(both=False) as (lane,):
            inspector = self._engine.create_engine_inspector()
            inspector.execution_context = lane.context(shape)  # types show only for a known shape
            text = inspector.get_engine_information(self._trt.api.LayerInformationFormat.JSON)
            del inspector
        return dict(Counter(map(_precision_of, json.loads(text)["Layers"])))

    def close(self) -> None:
        with closing(self._gpu), self._gpu.current():
            while not self._idle.empty():
                self._idle.get().close()
            if self._frames:
                self._frames.close()
            # Contexts must go before their engine, and it before its runtime.
            self._engine = None
            self._runtime = None

    def _load(self, plan: bytes) -> Any:
        return self._trt.check(self._runtime.deserialize_cuda_engine(plan), "loading the engine")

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
    types = " ".join(str(v) for item in inputs for k, v in item.items() if "Datatype" in k).lower()
    return next(
        (kind for kind, words in _TYPE_WORDS.items() if any(w in types for w in words)), "other"
    )
