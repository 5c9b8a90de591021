"""Adds TensorRT engines to a bundle, and checks them where they can run."""

import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from magnet.errors import BackendError, installed
from magnet.export.building import build_plan
from magnet.export.draft import Draft
from magnet.model.artifacts import (
    FP16_NETWORK,
    GPU_INT8_NETWORK,
    GPU_PIPELINE,
    Artifact,
    engine_from,
)
from magnet.model.bundle import Bundle
from magnet.model.manifest import EngineRecord
from magnet.runtime.backends.tensorrt.api import DENSE_PROFILE, Profile, TensorRT, profiles
from magnet.runtime.backends.tensorrt.cuda import Gpu, gpu_name
from magnet.runtime.backends.tensorrt.engine import TensorRTBackend
from magnet.runtime.trials import try_network, try_pipeline

_SOURCES = {source.precision: source for source in (FP16_NETWORK, GPU_INT8_NETWORK)}
ENGINE_PRECISIONS = tuple(_SOURCES)
_CACHE_FILE = "tensorrt.cache"
_TIMED_RUNS = 15

Size = tuple[int, int]  # width and height


class EngineMaker:
    def __init__(self, index: int, on_stage: Callable[[str], None]) -> None:
        self._trt = TensorRT()
        self._index = index
        self._on_stage = on_stage
        self._gpu_name: str | None = None
        try:
            self._gpu_name = gpu_name(index)
        except BackendError:
            if not self._trt.is_rtx:  # only TensorRT-RTX builds without a GPU
                raise
        self._timing_cache = b""

    def add_engines(
        self,
        draft: Draft,
        precisions: Sequence[str],
        frame_size: Size | None,
        folder: Path,
        earlier: Bundle | None,
    ) -> None:
        """Add to the draft, in place of any engines of these kinds that it had."""
        bundle = Bundle(folder, draft.contents())
        self._timing_cache = self._stored_timings(earlier) or self._stored_timings(bundle)
        for precision in precisions:
            self._add_engine(draft, bundle, _SOURCES[precision], None)
        if not frame_size and bundle.manifest.frame_engine:
            frame_size = bundle.manifest.frame_engine.frame_size
        if frame_size and GPU_PIPELINE.precision in precisions:
            self._add_engine(draft, bundle, GPU_PIPELINE, frame_size)
        draft.files[_CACHE_FILE] = self._timing_cache
        draft.manifest = replace(draft.manifest, timing_cache=self._cache_key())

    def _add_engine(
        self, draft: Draft, bundle: Bundle, source: Artifact, frame_size: Size | None
    ) -> None:
        engine = engine_from(source)
        version = self._trt.version
        self._on_stage(f"building {engine.file} with {version}")
        plan = self._build(bundle, source, frame_size)
        record = EngineRecord(
            engine.file, engine.precision, version, self._gpu_name, False, frame_size=frame_size
        )
        if self._gpu_name:
            self._on_stage(f"checking {engine.file} on {self._gpu_name}")
            if frame_size:
                network_plan = draft.files[engine_from(_SOURCES[engine.precision]).file]
                record = self._check_pipeline(record, plan, network_plan, bundle)
            else:
                record = self._check_network(record, plan, bundle)
        draft.add(engine, plan, {"tensorrt": version})
        draft.put_engine(record)

    def _cache_key(self) -> tuple[str, str | None]:
        return self._trt.version, self._gpu_name

    def _stored_timings(self, bundle: Bundle | None) -> bytes:
        if bundle and bundle.manifest.timing_cache == self._cache_key():
            return bundle.read(_CACHE_FILE)
        return b""

    def _build(self, bundle: Bundle, source: Artifact, frame_size: Size | None) -> bytes:
        graph = bundle.graph(source.kind, source.precision, "gpu")
        if source.is_calibrated:
            _check_rules(graph)
        if frame_size:
            shape = _frame_shape(frame_size)
            input_name, shapes = "frame", [Profile(shape, shape, shape)]
        else:
            input_name, shapes = "image", profiles(bundle.spec)
        with self._on_the_gpu():
            built = build_plan(self._trt, graph, input_name, shapes, self._timing_cache)
        self._timing_cache = built.timing_cache
        return built.plan

    @contextmanager
    def _on_the_gpu(self) -> Iterator[None]:
        """If there is one."""
        if self._gpu_name is None:
            yield
            return
        with closing(Gpu(self._index)) as gpu, gpu.current():
            yield

    def _check_network(self, record: EngineRecord, plan: bytes, bundle: Bundle) -> EngineRecord:
        spec = bundle.spec
        shape = profiles(spec)[DENSE_PROFILE].tuned
        with closing(self._open(plan, record, bundle)) as backend:
            references = bundle.references()
            return replace(
                record,
                verified=True,
                parity=try_network(record.file, backend.infer, record.precision, spec, references),
                milliseconds=_median_ms(backend.infer, np.zeros(shape, np.float32)),
                layers=backend.count_layers(shape),
            )

    def _check_pipeline(
        self, record: EngineRecord, plan: bytes, network_plan: bytes, bundle: Bundle
    ) -> EngineRecord:
        size = record.frame_size
        assert size
        with closing(self._open(network_plan, record, bundle)) as backend:
            backend.take_frames(plan, size)
            found = try_pipeline(
                record.file, backend.flagged_mask, backend.infer, bundle.spec, size
            )
            milliseconds = _median_ms(backend.segment, np.zeros(_frame_shape(size), np.uint8))
        return replace(record, verified=True, parity=found, milliseconds=milliseconds)

    def _open(self, plan: bytes, record: EngineRecord, bundle: Bundle) -> TensorRTBackend:
        return TensorRTBackend(self._trt, self._index, plan, record.precision, bundle.spec)


def _frame_shape(size: Size) -> tuple[int, int, int]:
    width, height = size
    return height, width, 3


def _median_ms(run: Callable[[np.ndarray], object], pixels: np.ndarray) -> float:
    seconds = timeit.repeat(lambda: run(pixels), number=1, repeat=_TIMED_RUNS)
    return 1000 * float(np.median(seconds))


def _check_rules(graph: bytes) -> None:
    # The file passed when it was exported. A Jetson goes without onnx, which needs a newer numpy.
    if installed("onnx"):
        import onnx

        from magnet.export.tensorrt_rules import check_tensorrt_rules

        check_tensorrt_rules(onnx.load_from_string(graph))
